"""Running a detector.

`inference` is the path from a batch to detections, which validation shares. `detector` puts images of any size on it.
With `--tile`, its first step is `tiling`.

- detect.py: `run` sets a run up, and `pipeline` feeds it the frames of `data.sources`. Each frame's result goes to
  `outputs`, which writes `pictures`, `video`, `tables` and a dataset for `labelling`, and to `tracking` and the
  `viewer`.
- Python: `predictor` has `load`, whose model reads its `inputs` and returns `results`. `hub` offers it to torch.hub.
"""
