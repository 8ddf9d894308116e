"""Scoring a detector.

`run` reads the split and takes suppression and thresholds from `settings`. `scoring` runs the network over the split,
`utils.metrics` scores what it found, and `writers` turns that into files. Training shares `scoring` and `writers`.
"""
