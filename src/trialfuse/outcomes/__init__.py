"""The kinds of outcome, one to a file."""
