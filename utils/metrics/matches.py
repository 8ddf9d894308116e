"""Pairing one image's detections with its labels. Only pairs that overlap are kept, so a crowded image stays cheap."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..boxes import EPSILON, box_areas, box_intersections
from ..columns import Detection
from .truth import Truth

MATCH_IOU = 0.5
NO_MATCH = -1
BLOCK = 512  # detections that are compared with their neighbourhood at once


class Overlaps(NamedTuple):
    """Pairs of a detection and a label, by detection and then from the highest IoU down. Each field is (pairs,)."""

    detection: np.ndarray
    label: np.ndarray
    iou: np.ndarray  # with a crowd box, the share of the detection that is inside it

    def where(self, kept: np.ndarray) -> "Overlaps":
        """Return the pairs that a mask or a list of indices selects."""
        return Overlaps(self.detection[kept], self.label[kept], self.iou[kept])

    def first_per_detection(self) -> "Overlaps":
        """Return each detection's first pair."""
        return self.where(np.unique(self.detection, return_index=True)[1])


class Matches(NamedTuple):
    """The outcome of each of an image's detections."""

    label: np.ndarray  # (n,) the label that it found, or NO_MATCH
    ignored: np.ndarray  # (n,) bool: it found none, but lies on a crowd or a difficult object of its class

    @property
    def hit(self) -> np.ndarray:
        """(n,) bool: the true positives."""
        return self.label != NO_MATCH

    @property
    def false_positive(self) -> np.ndarray:
        """(n,) bool: the detections that count as wrong."""
        return ~self.hit & ~self.ignored

    def missed(self, truth: Truth) -> np.ndarray:
        """Return (labels,) bool: the false negatives."""
        missed = truth.countable
        missed[self.label[self.hit]] = False
        return missed


def by_confidence(rows: np.ndarray) -> np.ndarray:
    """Sort (n, 6) detections, most confident first."""
    return rows[np.argsort(-rows[:, Detection.CONFIDENCE], kind="stable")]


def classes_of(rows: np.ndarray) -> np.ndarray:
    """Return the (n,) class indices of (n, 6) detections."""
    return rows[:, Detection.CLASS].astype(int)


def above_thresholds(rows: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Return the (n, 6) detections that exceed their class's threshold, compared in float32 as suppression does."""
    own_thresholds = thresholds[classes_of(rows)].astype(np.float32)
    return rows[rows[:, Detection.CONFIDENCE] > own_thresholds]


def find_overlaps(truth: Truth, rows: np.ndarray, min_iou: float = MATCH_IOU) -> Overlaps:
    """Return the pairs, of any classes, in which one of the (n, 6) detections overlaps a label by `min_iou` or more."""
    boxes = rows[:, Detection.BOX]
    parts = []
    for detections, labels in _neighbourhoods(boxes, truth.boxes):
        iou = _coco_iou(boxes[detections], truth.boxes[labels], truth.crowd[labels])
        row, column = np.nonzero(iou >= min_iou)
        parts.append((detections[row], labels[column], iou[row, column]))
    overlaps = Overlaps(*map(np.concatenate, zip(*parts, strict=True)))
    # Of two labels that fit equally well, COCO takes the later.
    order = np.lexsort([-overlaps.label, -overlaps.iou, overlaps.detection])
    return overlaps.where(order)


def _coco_iou(boxes: np.ndarray, label_boxes: np.ndarray, crowd: np.ndarray) -> np.ndarray:
    """Return (boxes, labels). With a crowd, the overlap is measured against the box alone."""
    shared = box_intersections(boxes, label_boxes)
    own_area = box_areas(boxes)[:, None]
    union = own_area + box_areas(label_boxes) - shared
    whole = np.where(crowd, own_area, union)
    return shared / np.maximum(whole, EPSILON)


def _neighbourhoods(boxes: np.ndarray, label_boxes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the indices of some detections that lie in one vertical strip, and those of the labels in that strip."""
    if len(boxes) <= BLOCK:
        yield np.arange(len(boxes)), np.arange(len(label_boxes))
        return
    left, _, right, _ = boxes.T
    label_left, _, label_right, _ = label_boxes.T
    for strip in np.array_split(left.argsort(), len(boxes) // BLOCK):
        ends_after_start = label_right > left[strip].min()
        starts_before_end = label_left < right[strip].max()
        yield strip, np.flatnonzero(ends_after_start & starts_before_end)


def match(truth: Truth, rows: np.ndarray, overlaps: Overlaps, min_iou: float = MATCH_IOU) -> Matches:
    """Give each of the (n, 6) detections, most confident first, the best free label of its class, as COCO does."""
    same_class = classes_of(rows)[overlaps.detection] == truth.classes[overlaps.label]
    allowed = overlaps.where(same_class & (overlaps.iou >= min_iou))
    countable = truth.countable[allowed.label]

    partners: dict[int, int] = {}
    taken: set[int] = set()
    wanted = allowed.where(countable)
    for detection, label in zip(wanted.detection.tolist(), wanted.label.tolist(), strict=True):
        if detection not in partners and label not in taken:
            partners[detection] = label
            taken.add(label)

    labels = np.full(len(rows), NO_MATCH)
    labels[list(partners)] = list(partners.values())
    excused = np.zeros(len(rows), bool)
    excused[allowed.detection[~countable]] = True
    return Matches(labels, excused & (labels == NO_MATCH))
