"""The analog automaton on trial: forecasts beside naive ones, and the what-if on aid."""
