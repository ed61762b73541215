"""The analog cellular automaton: each district repeats what followed its most similar past."""
