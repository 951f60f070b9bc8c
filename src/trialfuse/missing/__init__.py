"""The model for gaps in covariates."""
