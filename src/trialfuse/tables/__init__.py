"""The user's roles, and the typed tables that every later layer works on."""
