"""Repeated experiments: the runner, and a folder for each study."""
