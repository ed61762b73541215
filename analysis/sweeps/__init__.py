"""Batches of runs: paired effects, designs and sensitivity."""
