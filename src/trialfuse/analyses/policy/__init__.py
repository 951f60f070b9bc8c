"""Whom to give which arm, and what that is worth by the trial."""
