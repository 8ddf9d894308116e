"""Choosing confidence thresholds: one for all classes, or one per class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .curves import CONFIDENCES, Curves, Ranking

DEFAULT_THRESHOLD = 0.25
# A class with this many objects moves halfway from the common threshold to its own best one.
OBJECTS_FOR_HALF_TRUST = 50
# Every threshold that the table can print. Detections at or below the first are not kept in validation.
PRINTABLE_THRESHOLDS = np.arange(1, 1001) / 1000
NOTHING_PASSES = 1.0


@dataclass(frozen=True)
class ThresholdRule:
    """How each class gets its threshold. At most one field is set. With none, the aim is the best F1."""

    fixed: float | Sequence[float] | None = None  # one for all classes, or one per class
    min_precision: float | None = None
    min_recall: float | None = None


@dataclass(frozen=True)
class Thresholds:
    """The thresholds that a rule gave."""

    per_class: np.ndarray  # (classes,)
    common: float | None  # what the class means use; if None, they use `per_class`


def choose_thresholds(
    rule: ThresholdRule, rankings: Mapping[int, Ranking], curves: Curves, class_count: int
) -> Thresholds:
    """Apply a rule. `rankings` and `curves` cover the classes that have objects; the others get the common value."""
    if isinstance(rule.fixed, Sequence):
        return Thresholds(np.array(rule.fixed, float), None)
    if rule.fixed is not None:
        return Thresholds(np.full(class_count, rule.fixed), rule.fixed)

    common = _best_f1_threshold(curves.f1.sum(0), DEFAULT_THRESHOLD)
    per_class = np.full(class_count, common)
    for (index, ranking), f1 in zip(rankings.items(), curves.f1, strict=True):
        if rule.min_precision is not None:
            per_class[index] = _for_precision(ranking, rule.min_precision)
        elif rule.min_recall is not None:
            per_class[index] = _for_recall(ranking, rule.min_recall)
        else:
            per_class[index] = _shrunk(_best_f1_threshold(f1, common), common, ranking.objects)
    if rule.min_precision is None and rule.min_recall is None:
        return Thresholds(per_class, common)
    return Thresholds(per_class, None)


def _shrunk(own: float, common: float, objects: int) -> float:
    """The best threshold on a few objects is mostly luck, so trust it only as far as their number allows."""
    trust = objects / (objects + OBJECTS_FOR_HALF_TRUST)
    return round(common + trust * (own - common), 3)


def _best_f1_threshold(f1: np.ndarray, without_hits: float) -> float:
    if not f1.any():
        return without_hits
    return _middle(CONFIDENCES[f1 == f1.max()])


def _for_precision(ranking: Ranking, min_precision: float) -> float:
    """Return the threshold with the most recall at this precision, or one that reports nothing."""
    curves = ranking.at(PRINTABLE_THRESHOLDS)
    allowed = curves.precision >= min_precision
    if not allowed.any():
        return NOTHING_PASSES
    return _best_allowed(allowed, curves.recall, curves.precision)


def _for_recall(ranking: Ranking, min_recall: float) -> float:
    """Return the threshold with the most precision at this recall, or at the highest recall that there is."""
    curves = ranking.at(PRINTABLE_THRESHOLDS)
    allowed = curves.recall >= min(min_recall, curves.recall.max())
    return _best_allowed(allowed, curves.precision, curves.recall)


def _best_allowed(allowed: np.ndarray, aim: np.ndarray, second_aim: np.ndarray) -> float:
    for values in (aim, second_aim):
        allowed = allowed & (values == values[allowed].max())
    return _middle(PRINTABLE_THRESHOLDS[allowed])


def _middle(equally_good: np.ndarray) -> float:
    """The middle of a plateau has the most margin on unseen images."""
    return float(equally_good[len(equally_good) // 2])
