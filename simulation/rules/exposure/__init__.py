"""People who live near events."""
