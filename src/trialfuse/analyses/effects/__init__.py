"""Effects for other people, arms and groups than the headline's, and the tests of a protocol."""
