"""Cognitive maps in and out: Mental Modeler, matrices, edge lists and experts' ratings."""
