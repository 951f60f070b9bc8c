"""What is asked of a fit afterwards, each with its record."""
