"""Space-time events: a national count, placed by a density of past events."""
