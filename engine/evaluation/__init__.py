"""Scoring a detector.

`run` reads the images to score with `splits`, and takes suppression and thresholds from `settings`. A `runner` passes
them through the model with `scoring`, `utils.metrics` scores what it found, and `printing` and `writers` give the
result. `comparing` scores a second model on the same images, and `report` explains the errors. Training shares
`scoring` and `writers`, and has `tuning` choose the thresholds that a checkpoint keeps.
"""
