"""From files and frames to raw tables, whole or in batches."""
