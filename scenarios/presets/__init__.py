"""Scenarios that need no files: the fictional country, experiments and lessons."""
