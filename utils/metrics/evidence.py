"""What a model sees in an image, arranged for checking the image's labels."""

from typing import NamedTuple

import numpy as np

from ..boxes import box_areas
from ..columns import Detection
from .matches import MATCH_IOU, Overlaps, by_confidence, classes_of, find_overlaps
from .truth import Truth

MIN_CONFIDENCE = 0.1  # a fainter detection says nothing about where an object is
NEARBY_IOU = 0.1
EVIDENCE_IOU = 0.3  # a box need not fit well to say what class an object is


class SeenObject(NamedTuple):
    """A labelled object, and what the model sees on it."""

    box: list[float]  # xyxy
    classes: list[int]  # its labels
    support: dict[int, float]  # the highest confidence of each class on it, the most confident class first

    def confidence_in(self, class_index: int) -> float:
        return self.support.get(class_index, 0.0)

    @property
    def strongest(self) -> float:
        """The highest confidence of any class."""
        return max(self.support.values(), default=0.0)

    @property
    def weakest_class(self) -> int:
        """The label that the model believes least."""
        return min(self.classes, key=self.confidence_in)

    @property
    def rival(self) -> int | None:
        """The most confident class that is not among its labels."""
        for class_index in self.support:
            if class_index not in self.classes:
                return class_index
        return None


class Evidence(NamedTuple):
    """One image's labels and detections."""

    image: int
    truth: Truth
    rows: np.ndarray  # (n, 6), most confident first
    overlaps: Overlaps  # with each object's first label, and with the labels that do not count
    objects: dict[int, SeenObject]  # by the row of the first label


def gather_evidence(image: int, truth: Truth, detections: np.ndarray) -> Evidence:
    """Assign an image's (n, 6) detections to its objects."""
    rows = by_confidence(truth.scorable(detections))
    has_area = box_areas(rows[:, Detection.BOX]) > 0
    rows = _with_voted_boxes(rows[has_area])

    objects = {}
    for labels in truth.objects():
        first = labels[0]
        objects[first] = SeenObject(
            box=truth.boxes[first].tolist(),
            classes=truth.classes[labels].tolist(),
            support={},
        )

    overlaps = find_overlaps(truth, rows, NEARBY_IOU)
    is_first_label = np.isin(overlaps.label, list(objects))
    is_ignored = ~truth.countable[overlaps.label]
    witnesses = _witnesses(overlaps.where(is_first_label))
    witness_rows = rows[witnesses.detection].tolist()
    for first, row in zip(witnesses.label.tolist(), witness_rows, strict=True):
        class_index = int(row[Detection.CLASS])
        objects[first].support.setdefault(class_index, row[Detection.CONFIDENCE])
    return Evidence(image, truth, rows, overlaps.where(is_first_label | is_ignored), objects)


def _witnesses(pairs: Overlaps) -> Overlaps:
    """A detection speaks of the object that it fits best, and of any other that it fits well enough to match."""
    _, best_fits = np.unique(pairs.detection, return_index=True)
    speaks = pairs.iou >= MATCH_IOU
    speaks[best_fits] = True
    is_close = pairs.iou >= EVIDENCE_IOU
    return pairs.where(speaks & is_close)


def _with_voted_boxes(rows: np.ndarray) -> np.ndarray:
    """Move each confident box to the weighted mean of those that fit it, which lies closer to the object."""
    confident = confident_rows(rows)
    pairs = overlapping(confident, rows)
    voters = rows[pairs.label].astype(np.float64)
    weights = voters[:, Detection.CONFIDENCE, None] ** 2

    box_sums = np.zeros((len(confident), 4))
    weight_sums = np.zeros((len(confident), 1))
    np.add.at(box_sums, pairs.detection, weights * voters[:, Detection.BOX])
    np.add.at(weight_sums, pairs.detection, weights)

    voted = rows.copy()
    moved = np.unique(pairs.detection)
    voted[moved, Detection.BOX] = box_sums[moved] / weight_sums[moved]
    return voted


def confident_rows(rows: np.ndarray) -> np.ndarray:
    """Return the (n, 6) detections that are not faint. Of sorted rows, these are the first."""
    return rows[rows[:, Detection.CONFIDENCE] >= MIN_CONFIDENCE]


def average_views(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Pool the (n, 6) detections from two views of an image. Each gets the mean of the two views' confidences in it."""
    return np.concatenate([_averaged(first, second), _averaged(second, first)])


def _averaged(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    pairs = overlapping(rows, others)
    own_classes = classes_of(rows)[pairs.detection]
    other_classes = classes_of(others)[pairs.label]
    pairs = pairs.where(own_classes == other_classes)

    other_confidences = np.zeros(len(rows))
    np.maximum.at(other_confidences, pairs.detection, others[pairs.label, Detection.CONFIDENCE])
    averaged = rows.copy()
    averaged[:, Detection.CONFIDENCE] += other_confidences
    averaged[:, Detection.CONFIDENCE] /= 2
    return averaged


def overlapping(rows: np.ndarray, others: np.ndarray) -> Overlaps:
    """Return the pairs of (n, 6) detections that fit each other. `others` take the place of labels."""
    boxes = others[:, Detection.BOX]
    never = np.zeros(len(others), bool)
    as_labels = Truth(boxes, classes_of(others), box_areas(boxes), crowd=never, difficult=never)
    return find_overlaps(as_labels, rows)
