"""The headline for counts and amounts."""
