"""Macis and colleagues (2024), rerun."""
