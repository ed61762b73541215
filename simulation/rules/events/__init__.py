"""Self-exciting counts of events, and their deaths."""
