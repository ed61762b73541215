"""Networked fuzzy cognitive maps, after Giabbanelli (2014)."""
