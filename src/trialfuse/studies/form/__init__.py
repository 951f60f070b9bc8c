"""Unequal noise, and slopes that differ between cuts."""
