"""The job ``map``: one cognitive map's weights, structure, behavior and fit."""
