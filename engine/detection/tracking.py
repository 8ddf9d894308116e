"""`--track`: an id for each object, which follows it across the frames of a sequence."""

import os
from collections import defaultdict

import numpy as np

from ...data.sources.frames import Frame
from ...data.sources.ultralytics_adapter import Tracker


class Tracking:
    """One tracker per sequence. Each video or stream is a sequence, and so are the images of one folder."""

    def __init__(self) -> None:
        self._trackers: dict[str, Tracker] = defaultdict(Tracker)

    def update(self, frame: Frame, rows: np.ndarray) -> np.ndarray:
        """Return the ids (n,) of a frame's `Detection` rows."""
        return self._trackers[_sequence_of(frame)].update(rows, frame.image.shape)


def _sequence_of(frame: Frame) -> str:
    if frame.number is None:
        return os.path.dirname(frame.source.label) or os.curdir
    return frame.source.label
