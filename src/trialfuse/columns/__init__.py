"""From raw cells to typed columns, by their roles."""
