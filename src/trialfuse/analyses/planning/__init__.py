"""Simulated trials beside the user's observational table."""
