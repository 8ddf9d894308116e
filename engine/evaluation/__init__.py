"""Scoring a detector. `run` reads the split, `scoring` runs the network over it, and the results become files."""
