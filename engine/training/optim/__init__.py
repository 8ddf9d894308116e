"""From gradients to new weights.

`optimizers` builds SGD, Adam or `muon` and schedules them, and `ema` averages the result. `non_finite` counts and
undoes the steps whose gradients hold NaN or infinity.
"""
