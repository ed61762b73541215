"""Studies from the five papers that users run on their own data."""
