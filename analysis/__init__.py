"""Questions asked of the engine, and the ways of showing their answers."""
