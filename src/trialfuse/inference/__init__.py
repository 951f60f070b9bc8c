"""What randomization alone supports: the design, scores, estimates and intervals."""
