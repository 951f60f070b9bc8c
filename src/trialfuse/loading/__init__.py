"""Reading, typing and checking in their order: from the user's sources to a dataset."""
