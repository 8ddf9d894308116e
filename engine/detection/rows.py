"""A frame's `Detection` rows, and the forms in which they are reported."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...data.sources.find import Source
from ...data.sources.frames import Frame
from ...utils.columns import Detection
from ...utils.nms import Detections


@dataclass
class FrameResult:
    """A frame and what was found in it."""

    frame: Frame
    detections: Detections
    track_ids: np.ndarray | None = None  # (n,); NO_TRACK where an object has none yet

    @property
    def rows(self) -> np.ndarray:
        """(n, 6): x1, y1, x2, y2, confidence, class."""
        return self.detections.rows


def frame_stem(frame: Frame, stems: Mapping[Source, str]) -> str:
    """Return the name of a frame's outputs: its source's stem, with its number if it has one."""
    if frame.number is None:
        return stems[frame.source]
    return f"{stems[frame.source]}_{frame.number}"


def normalised(rows: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Return a copy of (n, 6) rows with their boxes as shares of the image's width and height."""
    height, width, _ = image.shape
    result = rows.copy()
    result[:, Detection.BOX] /= np.array([width, height, width, height], np.float32)
    return result


def count_classes(rows: np.ndarray, names: Mapping[int, str]) -> str:
    """Return a phrase such as "3 person, 1 bus" for (n, 6) rows."""
    counts = Counter(rows[:, Detection.CLASS].astype(int).tolist())
    return ", ".join(f"{counts[label]} {names[label]}" for label in sorted(counts)) or "no detections"
