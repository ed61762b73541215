"""Giabbanelli (2014)."""
