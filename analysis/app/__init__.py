"""The live app, the notebook view and the replay file."""
