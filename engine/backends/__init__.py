"""Running a network in any format. `multi` opens each file as a `base.Network`, and pools an ensemble's boxes."""
