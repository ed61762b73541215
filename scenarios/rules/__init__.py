"""Scenario sections for the rules that are built from files or shapes."""
