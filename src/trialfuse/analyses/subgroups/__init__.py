"""Who benefits: effects within groups and along covariates."""
