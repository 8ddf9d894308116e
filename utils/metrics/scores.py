"""Scores of detections against labels: COCO's AP, precision and recall by confidence, and the confusion matrix."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ..boxes import EPSILON, box_areas, box_intersections, box_iou
from .coco_ap import Truth, coco_ap

MATCH_IOU = 0.5
DEFAULT_THRESHOLD = 0.25
CONFIDENCES = np.linspace(0, 1, 201)


def fitness(ap50: float, ap: float) -> float:
    """Return the score that picks the best checkpoint."""
    return 0.1 * ap50 + 0.9 * ap


@dataclass(frozen=True)
class ClassScore:
    name: str
    objects: int
    precision: float
    recall: float
    ap50: float | None  # None without objects
    ap: float | None
    best_f1: float
    threshold: float  # the confidence that gives `best_f1`


@dataclass(frozen=True)
class Metrics:
    """Precision and recall are class means at IoU 0.5, at the one `confidence` that gives the best mean F1."""

    ap: float
    ap50: float
    ap75: float
    ap_small: float | None
    ap_medium: float | None
    ap_large: float | None
    precision: float
    recall: float
    confidence: float
    images: int
    classes: list[ClassScore]
    curves: np.ndarray  # (3, classes, CONFIDENCES): precision, recall, F1

    @property
    def fitness(self) -> float:
        return fitness(self.ap50, self.ap)

    def as_dict(self) -> dict[str, Any]:
        """Return everything but the curves as plain data."""
        return {key: value for key, value in asdict(self).items() if key != "curves"}


def _pair(overlaps: np.ndarray) -> np.ndarray:
    """Give each detection, in order, its best free label. `overlaps` is (detections, labels), 0 where not allowed."""
    partners = np.full(len(overlaps), -1)
    free = np.ones(overlaps.shape[1], bool)
    for detection in np.flatnonzero(overlaps.any(1)):
        offers = overlaps[detection] * free
        if offers[best := offers.argmax()]:
            partners[detection], free[best] = best, False
    return partners


def _match(truth: Truth, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Match (n, 6) detections, most confident first, within their classes.

    Returns each one's label or -1, whether it counts at all, and its IoU with every countable label where that is high
    enough, (n, labels).
    """
    same_class = rows[:, 5:6] == truth.classes
    iou = box_iou(rows[:, :4], truth.boxes)
    iou *= iou >= MATCH_IOU
    overlaps = iou * ~(truth.crowd | truth.difficult)
    partners = _pair(overlaps * same_class)
    excused = (iou * same_class)[:, truth.difficult].any(1)
    if truth.crowd.any():
        inside = box_intersections(rows, truth.boxes) / np.maximum(box_areas(rows), EPSILON)[:, None] >= MATCH_IOU
        excused |= (inside & same_class & truth.crowd).any(1)
    return partners, (partners >= 0) | ~excused, overlaps


def _by_confidence(rows: np.ndarray) -> np.ndarray:
    return rows[np.argsort(-rows[:, 4], kind="stable")]


def confusion_matrix(truths: Sequence[Truth], detections: Sequence[np.ndarray], class_count: int) -> np.ndarray:
    """Count (predicted, true) pairs among detections above DEFAULT_THRESHOLD; the last row and column are background.

    Labels are paired within their class first, so a right second label on a box is never a confusion.
    """
    matrix = np.zeros((class_count + 1, class_count + 1), int)
    for truth, rows in zip(truths, detections, strict=True):
        rows = _by_confidence(rows[rows[:, 4] > DEFAULT_THRESHOLD])
        partners, counted, overlaps = _match(truth, rows)
        labels, leftover = np.arange(len(truth.classes)), counted & (partners < 0)
        partners[leftover] = _pair(overlaps[leftover] * ~np.isin(labels, partners))
        np.add.at(matrix, (rows[counted, 5].astype(int), np.append(truth.classes, class_count)[partners[counted]]), 1)
        missed = ~np.isin(labels, partners) & ~truth.crowd & ~truth.difficult
        np.add.at(matrix[class_count], truth.classes[missed], 1)
    return matrix


def _class_curves(confidences: np.ndarray, hits: np.ndarray, objects: int) -> tuple[np.ndarray, float, float]:
    """From one class's detections, most confident first: its (3, CONFIDENCES) curves, best F1 and that threshold."""
    reported, found = np.arange(len(hits) + 1), np.concatenate([[0], hits.cumsum()])
    f1 = 2 * found / np.maximum(reported + objects, 1)
    points = np.stack([found / np.maximum(reported, 1), found / max(objects, 1), f1])
    curves = points[:, np.searchsorted(-confidences, -CONFIDENCES)]
    if not found[-1]:
        return curves, 0.0, DEFAULT_THRESHOLD
    below = np.append(confidences[1:], 0)
    best = (f1[1:] * (below < confidences)).argmax()  # a threshold cannot part equal confidences
    return curves, float(f1[best + 1]), float(confidences[best] + below[best]) / 2


def score_detections(truths: Sequence[Truth], detections: Sequence[np.ndarray], names: Sequence[str]) -> Metrics:
    """Score each image's (n, 6) x1, y1, x2, y2, confidence, class rows, in its own pixels."""
    judged = []
    for truth, rows in zip(truths, map(_by_confidence, detections), strict=True):
        partners, counted, _ = _match(truth, rows)
        judged.append(np.column_stack([rows[:, 4:6], partners >= 0])[counted])
    table = np.concatenate(judged)
    table = table[np.lexsort([-table[:, 0], table[:, 1]])]
    by_class = np.split(table, np.searchsorted(table[:, 1], np.arange(1, len(names))))
    countable = np.concatenate([truth.classes[~truth.crowd & ~truth.difficult] for truth in truths])
    objects = np.bincount(countable, minlength=len(names))
    results = [_class_curves(rows[:, 0], rows[:, 2], count) for rows, count in zip(by_class, objects, strict=True)]
    curves = np.stack([result[0] for result in results], 1)

    means = curves[:, objects > 0].sum(1) / max((objects > 0).sum(), 1)
    best = int(means[2].argmax())
    summary, per_class = coco_ap(truths, detections, len(names))
    classes = []
    for index, (name, (_, best_f1, threshold)) in enumerate(zip(names, results, strict=True)):
        ap, ap50 = per_class[index].tolist() if objects[index] else (None, None)
        precision, recall, _ = curves[:, index, best].tolist()
        classes.append(ClassScore(name, int(objects[index]), precision, recall, ap50, ap, best_f1, threshold))
    overall: dict[str, Any] = summary | {key: summary[key] or 0.0 for key in ("ap", "ap50", "ap75")}
    return Metrics(
        **overall,
        precision=float(means[0, best]),
        recall=float(means[1, best]),
        confidence=float(CONFIDENCES[best]),
        images=len(truths),
        classes=classes,
        curves=curves,
    )


def format_table(metrics: Metrics, per_class: bool = True) -> str:
    """Return the scores as a table for the console."""

    def line(label: str, objects: int, values: Sequence[float | None]) -> str:
        cells = "".join(f"{'-' if value is None else f'{value:.3f}':>11}" for value in values)
        return f"{label:<{width}}{objects:>9}{cells}"

    width = max(len(score.name) for score in metrics.classes) + 2 if per_class else 0
    width = max(width, len("class"))
    headings = "".join(f"{heading:>11}" for heading in ("precision", "recall", "AP50", "AP", "threshold"))
    overall = (metrics.precision, metrics.recall, metrics.ap50, metrics.ap, metrics.confidence)
    lines = [
        f"{'class':<{width}}{'objects':>9}{headings}",
        line("all", sum(c.objects for c in metrics.classes), overall),
    ]
    if per_class:
        lines += [line(c.name, c.objects, (c.precision, c.recall, c.ap50, c.ap, c.threshold)) for c in metrics.classes]
    return "\n".join(lines)
