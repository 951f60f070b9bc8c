"""Whether the published tests settle on the truth as the trial grows."""
