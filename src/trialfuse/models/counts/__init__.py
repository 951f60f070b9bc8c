"""Tables of counts: a model for any outcome that has levels."""
