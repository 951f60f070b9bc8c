"""The search and the fit, and what is asked of them afterwards, each with its record."""
