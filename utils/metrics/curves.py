"""Precision, recall and F1 at IoU 0.5, as functions of the confidence threshold."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..columns import Detection
from .matches import by_confidence, classes_of, find_overlaps, match
from .truth import Truth, object_counts

CONFIDENCES = np.linspace(0, 1, 201).round(3)


class Curves(NamedTuple):
    """Each field is (thresholds,) for one class, or (classes, thresholds) for several."""

    precision: np.ndarray  # 0 where nothing is reported
    recall: np.ndarray
    f1: np.ndarray


class Ranking(NamedTuple):
    """One class's detections in all images, most confident first."""

    confidences: np.ndarray  # (n,) float32
    hits: np.ndarray  # (n,) bool
    objects: int

    def at(self, thresholds: np.ndarray) -> Curves:
        """Return the scores of the detections whose confidence exceeds each of the thresholds."""
        reported = np.searchsorted(-self.confidences, -thresholds.astype(np.float32))
        found_so_far = np.append(0, self.hits.cumsum())
        found = found_so_far[reported]
        return Curves(
            precision=found / np.maximum(reported, 1),
            recall=found / self.objects,
            f1=2 * found / (reported + self.objects),
        )

    def best_f1(self) -> float:
        """Return the highest F1 that any threshold gives."""
        every_cut = np.append(self.confidences, 0)
        return float(self.at(every_cut).f1.max())


def rank_detections(truths: Sequence[Truth], detections: Sequence[np.ndarray]) -> dict[int, Ranking]:
    """Match each image's (n, 6) detections, and return the ranking of every class that has objects."""
    counted_rows = []
    counted_hits = []
    for truth, unsorted in zip(truths, detections, strict=True):
        rows = by_confidence(unsorted)
        matches = match(truth, rows, find_overlaps(truth, rows))
        counted = ~matches.ignored
        counted_rows.append(rows[counted])
        counted_hits.append(matches.hit[counted])
    all_rows = np.concatenate(counted_rows)
    hits = np.concatenate(counted_hits)
    confidences = all_rows[:, Detection.CONFIDENCE].astype(np.float32)

    objects = object_counts(truths)
    members = ranked_by_class(classes_of(all_rows), confidences, list(objects))
    rankings = {}
    for index, own in members.items():
        rankings[index] = Ranking(confidences[own], hits[own], objects[index])
    return rankings


def ranked_by_class(classes: np.ndarray, confidences: np.ndarray, wanted: Sequence[int]) -> dict[int, np.ndarray]:
    """Return the indices of each wanted class's detections, most confident first. Ties keep their order."""
    order = np.lexsort([-confidences, classes])
    sorted_classes = classes[order]
    starts = np.searchsorted(sorted_classes, wanted, "left")
    ends = np.searchsorted(sorted_classes, wanted, "right")
    return {index: order[start:end] for index, start, end in zip(wanted, starts, ends, strict=True)}


def curves_of(rankings: Sequence[Ranking]) -> Curves:
    """Return (classes, CONFIDENCES) curves."""
    stacked = np.zeros((len(Curves._fields), len(rankings), len(CONFIDENCES)))
    for row, ranking in enumerate(rankings):
        stacked[:, row] = ranking.at(CONFIDENCES)
    return Curves(*stacked)
