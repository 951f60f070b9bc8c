"""Checks of a prior and of a fitted model."""
