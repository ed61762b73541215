"""The five papers' own studies, built on the jobs."""

PAPERS = ("cognitive-maps", "automaton", "actor-locations", "uganda", "early-warning")
