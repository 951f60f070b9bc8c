"""What gaps in covariates cost."""
