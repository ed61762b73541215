"""The job ``run``: a scenario's baseline beside its interventions."""
