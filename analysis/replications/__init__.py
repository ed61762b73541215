"""The five papers' own studies, built on the jobs."""
