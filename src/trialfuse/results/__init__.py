"""Frozen records of what was found."""
