"""Exporting. `exporter` has a format's writer make a draft, and `verify` compares it with its source before it is kept.

`flags` checks the options against the chosen formats. `samples` gives the images for calibration and for the check.
"""
