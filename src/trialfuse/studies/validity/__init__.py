"""Coverage and error over many settings, beside rival methods."""
