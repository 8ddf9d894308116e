"""The ranges worth spending 8 bits on, for the formats that quantize the output of every convolution.

Calibration finds the range that a tensor takes. But far from zero a sigmoid no longer changes, so that part of the
range only makes the steps coarser.
"""

# The sigmoid of -7.5 is 0.0006, which is under val.py's confidence threshold.
LOGIT_RANGE = (-7.5, 7.5)
# Below this, SiLU is within 0.015 of zero.
LOWEST_SILU_INPUT = -6.0
