"""Readers of the files that users bring, one format a module."""
