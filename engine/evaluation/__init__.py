"""Scoring a detector.

`run` reads the split, and takes suppression and thresholds from `settings`. A `runner` passes the split through the
model with `scoring`, `utils.metrics` scores what it found, and `writers` turns that into files. `comparing` scores a
second model on the same images, and `report` explains the errors. Training shares `scoring` and `writers`.
"""
