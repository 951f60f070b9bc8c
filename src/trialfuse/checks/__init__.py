"""What would make an answer wrong, found before any fit."""
