"""Running a detector. Frames from `data.sources` pass through `detector`, and `outputs` or `results` presents them."""
