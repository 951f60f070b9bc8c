"""Whether the fused interval, the verdict and targeting hold up."""
