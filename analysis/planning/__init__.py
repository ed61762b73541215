"""Where to put supplies, and where to spend a budget."""
