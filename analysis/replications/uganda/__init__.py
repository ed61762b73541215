"""Space-time events on trial: the count model, the density, its sampler and futures."""
