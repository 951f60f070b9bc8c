"""Whether the headline holds in trials as they are really run."""
