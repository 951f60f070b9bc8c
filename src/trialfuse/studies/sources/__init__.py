"""Predictions and the fused interval from two sources."""
