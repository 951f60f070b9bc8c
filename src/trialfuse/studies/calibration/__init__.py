"""Simulation-based calibration of the engines."""
