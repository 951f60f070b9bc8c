"""The posterior over subsets of terms."""
