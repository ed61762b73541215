"""Fitting any keys of a scenario to data, without a likelihood."""
