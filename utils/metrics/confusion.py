"""The confusion matrix, kept as counts of the pairs of classes that occur."""

from collections import Counter
from collections.abc import Sequence, Set

import numpy as np

from ..columns import Detection
from .matches import MATCH_IOU, Matches, Overlaps, by_confidence, classes_of, find_overlaps, match
from .truth import Truth, companion_classes

BACKGROUND = -1


def above_thresholds(rows: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Return (n,) bool: which of the (n, 6) detections exceed their class's threshold, in float32 as in suppression."""
    return rows[:, Detection.CONFIDENCE] > thresholds[classes_of(rows)].astype(np.float32)


def confusion_counts(
    truths: Sequence[Truth], detections: Sequence[np.ndarray], thresholds: np.ndarray
) -> Counter[tuple[int, int]]:
    """Count the (predicted class, true class) pairs among the detections above (classes,) thresholds.

    Every detection counts once, so a predicted class's counts give its precision. A wrong class on a real object is a
    confusion, even if the right class was reported too. Any other false positive, and a miss, pair with BACKGROUND.
    """
    companions = companion_classes(truths)
    counts: Counter[tuple[int, int]] = Counter()
    for truth, all_rows in zip(truths, detections, strict=True):
        rows = by_confidence(all_rows[above_thresholds(all_rows, thresholds)])
        overlaps = find_overlaps(truth, rows)
        matches = match(truth, rows, overlaps)
        confused = wrong_class_pairs(truth, rows, overlaps, matches, companions)

        predicted = classes_of(rows)
        true = np.where(matches.hit, predicted, BACKGROUND)
        true[confused.detection] = truth.classes[confused.label]
        counts.update(zip(predicted[~matches.ignored].tolist(), true[~matches.ignored].tolist(), strict=True))

        unseen = matches.missed(truth)
        unseen[confused.label] = False
        counts.update((BACKGROUND, label) for label in truth.classes[unseen].tolist())
    return counts


def wrong_class_pairs(
    truth: Truth, rows: np.ndarray, overlaps: Overlaps, matches: Matches, companions: Set[tuple[int, int]]
) -> Overlaps:
    """Pair each false positive with the label that it gave a wrong class, if the object that it fits best has one.

    Of an object's several labels, that is the one which the predicted class excludes: queen on a white king pairs with
    king, not with white. `companions` are the pairs of classes that do not exclude each other.
    """
    on_an_object = truth.countable[overlaps.label] & (overlaps.iou >= MATCH_IOU)
    pairs = overlaps.where(on_an_object & matches.false_positive[overlaps.detection])
    predicted = classes_of(rows)[pairs.detection]
    true = truth.classes[pairs.label]
    compatible = np.array([pair in companions for pair in zip(predicted.tolist(), true.tolist(), strict=True)], bool)
    found = ~matches.missed(truth)[pairs.label]
    preference = np.lexsort([found, compatible, predicted != true, -pairs.iou, pairs.detection])
    best = pairs.where(preference).first_per_detection()
    return best.where(classes_of(rows)[best.detection] != truth.classes[best.label])
