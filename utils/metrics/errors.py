"""The kind of each error, and how much AP each kind costs. The method is TIDE's (Bolya et al., 2020).

It differs from TIDE in two ways. A detection is judged by the object that it fits best, so a wrong class is not called
a poor box because an object of that class stands close by. And an object may have several labels.
"""

from collections.abc import Sequence, Set
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from hotcoco.metrics import average_precision

from ..columns import Detection
from .curves import ranked_by_class
from .matches import MATCH_IOU, NO_MATCH, Matches, Overlaps, by_confidence, classes_of, find_overlaps, match
from .truth import Truth, are_companions, companion_classes, object_counts

BACKGROUND_IOU = 0.1  # a detection that overlaps no object by this much is on background


class Outcome(IntEnum):
    """What became of a detection or, for MISSED, of a label."""

    CORRECT = 0
    WRONG_CLASS = 1
    POOR_BOX = 2
    WRONG_CLASS_AND_POOR_BOX = 3
    DUPLICATE = 4
    BACKGROUND = 5
    MISSED = 6

    @property
    def words(self) -> str:
        """Its name in tables: "wrong class"."""
        return self.name.lower().replace("_", " ")


ERROR_KINDS = [outcome for outcome in Outcome if outcome != Outcome.CORRECT]
NEAR_MISSES = [Outcome.WRONG_CLASS, Outcome.POOR_BOX]  # mending one of these would find its label


class Judged(NamedTuple):
    """One image's detections that count, most confident first, with their outcomes."""

    rows: np.ndarray  # (n, 6)
    outcomes: np.ndarray  # (n,) of Outcome
    labels: np.ndarray  # (n,) the label that each found or came closest to, or NO_MATCH
    ious: np.ndarray  # (n,) with that label
    unfound: np.ndarray  # (labels,) bool: no correct detection found it

    @property
    def missed(self) -> np.ndarray:
        """(labels,) bool: unfound, and not explained by a wrong class or a poor box."""
        missed = self.unfound.copy()
        missed[self.labels[np.isin(self.outcomes, NEAR_MISSES)]] = False
        return missed


def judge_images(truths: Sequence[Truth], detections: Sequence[np.ndarray]) -> list[Judged]:
    """Give each of every image's (n, 6) detections its outcome."""
    companions = companion_classes(truths)
    return [_judge(truth, rows, companions) for truth, rows in zip(truths, detections, strict=True)]


def _judge(truth: Truth, all_rows: np.ndarray, companions: Set[tuple[int, int]]) -> Judged:
    rows = by_confidence(truth.scorable(all_rows))
    overlaps = find_overlaps(truth, rows, BACKGROUND_IOU)
    matches = match(truth, rows, overlaps)
    nearest = _nearest_labels(truth, rows, overlaps, matches, companions)

    fits = nearest.iou >= MATCH_IOU
    same_class = classes_of(rows)[nearest.detection] == truth.classes[nearest.label]
    outcomes = np.full(len(rows), Outcome.BACKGROUND)
    outcomes[nearest.detection] = Outcome.WRONG_CLASS_AND_POOR_BOX
    outcomes[nearest.detection[same_class]] = Outcome.POOR_BOX
    outcomes[nearest.detection[fits]] = Outcome.WRONG_CLASS
    outcomes[nearest.detection[fits & same_class]] = Outcome.DUPLICATE
    outcomes[matches.hit] = Outcome.CORRECT

    labels = matches.label.copy()
    labels[nearest.detection] = nearest.label
    own_pairs = overlaps.where(overlaps.label == labels[overlaps.detection])
    ious = np.zeros(len(rows))
    ious[own_pairs.detection] = own_pairs.iou
    counted = ~matches.ignored
    return Judged(
        rows=rows[counted],
        outcomes=outcomes[counted],
        labels=labels[counted],
        ious=ious[counted],
        unfound=matches.missed(truth),
    )


def _nearest_labels(
    truth: Truth, rows: np.ndarray, overlaps: Overlaps, matches: Matches, companions: Set[tuple[int, int]]
) -> Overlaps:
    """Pair each false positive that overlaps an object with the label that it was most likely meant for.

    That is on the object that it fits best. If it fits none, a label of its own class comes first. Of an object's
    several labels, it is the one that the predicted class excludes: queen on a white king pairs with king.
    """
    on_object = truth.countable[overlaps.label]
    is_wrong = matches.false_positive[overlaps.detection]
    pairs = overlaps.where(on_object & is_wrong)
    predicted = classes_of(rows)[pairs.detection]
    true = truth.classes[pairs.label]
    other_class = predicted != true
    loose = pairs.iou < MATCH_IOU
    compatible = are_companions(predicted, true, companions)
    found = ~matches.missed(truth)[pairs.label]
    most_important_first = [
        pairs.detection,
        loose,
        loose & other_class,
        -pairs.iou,
        other_class,
        compatible,
        found,
    ]
    order = np.lexsort(most_important_first[::-1])
    return pairs.where(order).first_per_detection()


class _Table(NamedTuple):
    """The detections of all images, one per row."""

    confidences: np.ndarray
    classes: np.ndarray
    outcomes: np.ndarray
    mendable: np.ndarray  # the most confident near miss of an unfound label
    true_classes: np.ndarray  # that label's class, or else its own


def error_costs(truths: Sequence[Truth], images: Sequence[Judged]) -> dict[Outcome, float]:
    """Return how much AP50 would rise if all errors of one kind, and no others, were mended."""
    per_image = [_table(truth, image) for truth, image in zip(truths, images, strict=True)]
    table = _Table(*map(np.concatenate, zip(*per_image, strict=True)))
    objects = object_counts(truths)
    correct = table.outcomes == Outcome.CORRECT
    base = _mean_ap(table.confidences, table.classes, correct, objects)

    costs: dict[Outcome, float] = {}
    for kind in ERROR_KINDS:
        of_this_kind = table.outcomes == kind
        mended = of_this_kind & table.mendable
        kept = mended | ~of_this_kind
        classes = np.where(mended, table.true_classes, table.classes)
        hits = correct | mended
        to_find = objects
        if kind == Outcome.MISSED:
            to_find = _without_missed(objects, truths, images)
        mended_ap = _mean_ap(table.confidences[kept], classes[kept], hits[kept], to_find)
        costs[kind] = max(mended_ap - base, 0.0)
    return costs


def _table(truth: Truth, image: Judged) -> _Table:
    near_misses = np.flatnonzero(np.isin(image.outcomes, NEAR_MISSES))
    labels, first = np.unique(image.labels[near_misses], return_index=True)
    best = near_misses[first][image.unfound[labels]]
    mendable = np.zeros(len(image.rows), bool)
    mendable[best] = True
    true_classes = classes_of(image.rows)
    true_classes[best] = truth.classes[image.labels[best]]
    return _Table(
        confidences=image.rows[:, Detection.CONFIDENCE],
        classes=classes_of(image.rows),
        outcomes=image.outcomes,
        mendable=mendable,
        true_classes=true_classes,
    )


def _without_missed(objects: dict[int, int], truths: Sequence[Truth], images: Sequence[Judged]) -> dict[int, int]:
    remaining = dict(objects)
    for truth, image in zip(truths, images, strict=True):
        for index in truth.classes[image.missed].tolist():
            remaining[index] -= 1
    return remaining


def _mean_ap(confidences: np.ndarray, classes: np.ndarray, hits: np.ndarray, objects: dict[int, int]) -> float:
    """Return AP50. A class that is left with no objects to find has nothing wrong with it, and scores 1."""
    aps = []
    for index, own in ranked_by_class(classes, confidences, list(objects)).items():
        if objects[index] == 0:
            aps.append(1.0)
        else:
            aps.append(average_precision(confidences[own], hits[own], objects[index]))
    return float(np.mean(aps))


class Error(NamedTuple):
    """One wrong detection or missed label."""

    image: int
    kind: Outcome
    box: list[float]  # xyxy: the detection's, or the missed label's
    prediction: int | None = None
    confidence: float | None = None
    label: int | None = None  # the class of the label concerned
    label_box: list[float] | None = None
    iou: float | None = None


def list_errors(truths: Sequence[Truth], images: Sequence[Judged]) -> list[Error]:
    """Return every error, image by image."""
    errors = []
    for index, (truth, image) in enumerate(zip(truths, images, strict=True)):
        for row in np.flatnonzero(image.outcomes != Outcome.CORRECT).tolist():
            errors.append(_wrong_detection(index, truth, image, row))
        for label in np.flatnonzero(image.missed):
            box = truth.boxes[label].tolist()
            true_class = int(truth.classes[label])
            errors.append(Error(index, Outcome.MISSED, box, label=true_class, label_box=box))
    return errors


def _wrong_detection(index: int, truth: Truth, image: Judged, row: int) -> Error:
    *box, confidence, predicted = image.rows[row].tolist()
    kind = Outcome(image.outcomes[row])
    error = Error(index, kind, box, int(predicted), confidence)
    label = image.labels[row]
    if label == NO_MATCH:
        return error
    return error._replace(
        label=int(truth.classes[label]),
        label_box=truth.boxes[label].tolist(),
        iou=float(image.ious[row]),
    )
