"""The job ``groups``: actors' projected locations, and how conflict falls with distance."""
