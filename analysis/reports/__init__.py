"""Figures and offline HTML reports."""
