"""A causal graph held against a fit."""
