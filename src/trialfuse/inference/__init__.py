"""What randomization alone supports: the basis, scores, estimates and intervals."""
