"""Cross-validation on the trial."""
