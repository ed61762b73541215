"""Rules that users write for one agent or one district."""
