"""The labels that detections are scored against."""

from collections import Counter
from collections.abc import Sequence, Set
from itertools import permutations
from typing import NamedTuple

import numpy as np

from ..columns import Detection

# Of the rarer class's objects. Two classes that meet less often than this on one box may do so by a labelling slip.
MIN_COMPANION_SHARE = 0.1


class Truth(NamedTuple):
    """One image's labels, one row per label. Rows with exactly the same box are one object with several classes."""

    boxes: np.ndarray  # (n, 4) xyxy in pixels
    classes: np.ndarray  # (n,) int
    areas: np.ndarray  # (n,) in pixels, for AP by object size
    crowd: np.ndarray  # (n,) bool: any detections inside are ignored
    difficult: np.ndarray  # (n,) bool: the detection that matches it is ignored
    vouched: np.ndarray | None = None  # (classes,) bool: those that are labelled in this image; None for all

    @property
    def countable(self) -> np.ndarray:
        """(n,) bool: the labels that a model has to find."""
        return ~self.crowd & ~self.difficult

    def scorable(self, rows: np.ndarray) -> np.ndarray:
        """Return those of (n, 6) detections that these labels can judge: the ones of the vouched classes."""
        if self.vouched is None:
            return rows
        return rows[self.vouched[rows[:, Detection.CLASS].astype(int)]]

    def objects(self) -> list[list[int]]:
        """Return the rows of each countable object."""
        rows_by_box: dict[bytes, list[int]] = {}
        for row in np.flatnonzero(self.countable).tolist():
            rows_by_box.setdefault(self.boxes[row].tobytes(), []).append(row)
        return list(rows_by_box.values())


def scorable_detections(truths: Sequence[Truth], detections: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Return those of each image's (n, 6) detections that its labels can judge."""
    return [truth.scorable(rows) for truth, rows in zip(truths, detections, strict=True)]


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
    """Return the pairs of classes that objects often have together, in both orders: (white, king) and (king, white).

    Two classes that are no such pair exclude each other, so one can be mistaken for the other.
    """
    together: Counter[tuple[int, int]] = Counter()
    for truth in truths:
        for rows in truth.objects():
            if len(rows) > 1:
                together.update(permutations(truth.classes[rows].tolist(), 2))
    objects = object_counts(truths)
    return {
        (first, second)
        for (first, second), count in together.items()
        if count >= MIN_COMPANION_SHARE * min(objects[first], objects[second])
    }


def are_companions(first: np.ndarray, second: np.ndarray, companions: Set[tuple[int, int]]) -> np.ndarray:
    """Return (n,) bool: whether each pair of (n,) classes is among the companions."""
    if not companions:
        return np.zeros(len(first), bool)
    return np.array([pair in companions for pair in zip(first.tolist(), second.tolist(), strict=True)], bool)
