"""Terms, the model matrix, and the regressions on it."""
