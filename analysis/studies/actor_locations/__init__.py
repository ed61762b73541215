"""Projected actor locations and the pair regression (Kim, Liu and Desmarais, 2023)."""
