"""The labels that detections are scored against."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Truth(NamedTuple):
    """One image's labels, one row per label. Rows with exactly the same box are one object with several classes."""

    boxes: np.ndarray  # (n, 4) xyxy in pixels
    classes: np.ndarray  # (n,) int
    areas: np.ndarray  # (n,) in pixels, for AP by object size
    crowd: np.ndarray  # (n,) bool: any detections inside are ignored
    difficult: np.ndarray  # (n,) bool: the detection that matches it is ignored

    @property
    def countable(self) -> np.ndarray:
        """(n,) bool: the labels that a model has to find."""
        return ~self.crowd & ~self.difficult

    def objects(self) -> list[list[int]]:
        """Return the rows of each countable object."""
        rows_by_box: dict[bytes, list[int]] = {}
        for row in np.flatnonzero(self.countable).tolist():
            rows_by_box.setdefault(self.boxes[row].tobytes(), []).append(row)
        return list(rows_by_box.values())


def concatenated(truths: Sequence[Truth]) -> Truth:
    """Return the labels of all images as one table."""
    return Truth(
        boxes=np.concatenate([truth.boxes for truth in truths]),
        classes=np.concatenate([truth.classes for truth in truths]),
        areas=np.concatenate([truth.areas for truth in truths]),
        crowd=np.concatenate([truth.crowd for truth in truths]),
        difficult=np.concatenate([truth.difficult for truth in truths]),
    )


def object_counts(truths: Sequence[Truth]) -> dict[int, int]:
    """Return the number of countable labels of each class that has any, in the order of the classes."""
    labels = np.concatenate([truth.classes[truth.countable] for truth in truths])
    classes, counts = np.unique(labels, return_counts=True)
    return dict(zip(classes.tolist(), counts.tolist(), strict=True))


def companion_classes(truths: Sequence[Truth]) -> set[tuple[int, int]]:
    """Return the pairs of classes that some object has together, in both orders: (white, king) and (king, white).

    Two classes that are no such pair exclude each other, so one can be mistaken for the other.
    """
    label_sets = {tuple(truth.classes[rows].tolist()) for truth in truths for rows in truth.objects() if len(rows) > 1}
    return {(first, second) for classes in label_sets for first in classes for second in classes if first != second}
