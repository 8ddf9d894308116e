"""Scores of detections against labels: COCO's AP, and precision and recall at a confidence threshold."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from .coco_ap import AT_IOU_50, AT_IOU_75, coco_ap
from .comparison import Comparison
from .curves import Curves, Ranking, curves_of, rank_detections
from .thresholds import ThresholdRule, choose_thresholds
from .truth import Truth, scorable_detections

AP50_SHARE_OF_FITNESS = 0.1
AP_SHARE_OF_FITNESS = 0.9
_OVERALL_FIELDS = "ap ap50 ap75 ap_small ap_medium ap_large precision recall confidence images".split()


def fitness(ap50: float, ap: float) -> float:
    """Return the score that picks the best checkpoint."""
    return AP50_SHARE_OF_FITNESS * ap50 + AP_SHARE_OF_FITNESS * ap


@dataclass(frozen=True)
class ClassScore:
    """One class's scores.

    Attributes:
        name: The class's name.
        objects: The number of its labels that were scored.
        precision: The share of its detections above `threshold` that are right, at IoU 0.5.
        recall: The share of its objects that those detections find.
        ap50: Its AP at IoU 0.5, or None if it has no objects.
        ap: Its AP over the IoU thresholds from 0.5 to 0.95, or None if it has no objects.
        best_f1: The highest F1 that any threshold gives on these images.
        threshold: The confidence that its detections should exceed.
    """

    name: str
    objects: int
    precision: float
    recall: float
    ap50: float | None
    ap: float | None
    best_f1: float
    threshold: float


@dataclass(frozen=True)
class Metrics:
    """What `val.run` returns. Each overall score is a mean over the classes that have objects.

    Attributes:
        ap: COCO's AP, over the IoU thresholds from 0.5 to 0.95.
        ap50: AP at IoU 0.5.
        ap75: AP at IoU 0.75.
        ap_small: AP on objects under 32 x 32 pixels, or None if there are none.
        ap_medium: AP on objects from that size to 96 x 96 pixels, or None.
        ap_large: AP on larger objects, or None.
        precision: Precision at IoU 0.5 and at `confidence`.
        recall: Recall at IoU 0.5 and at `confidence`.
        confidence: The one threshold with the best mean F1, or the one that was given. It is None if thresholds per
            class were asked for. Then `precision` and `recall` use each class's own.
        images: The number of images scored.
        classes: A `ClassScore` per class, in the order of the model's classes.
        curves: Precision, recall and F1 at 201 thresholds from 0 to 1, with one row per class that has objects.
        detections: For each image's path, (n, 6) rows of x1, y1, x2, y2 in its pixels, confidence and class index.
        comparison: With `compare`, the differences to the other model and their intervals.
        folder: Where the run's files are.

    Example:
        >>> from yolov3 import val
        >>> metrics = val.run(weights="best.pt")
        >>> print(metrics.ap, {score.name: score.ap for score in metrics.classes})
    """

    ap: float
    ap50: float
    ap75: float
    ap_small: float | None
    ap_medium: float | None
    ap_large: float | None
    precision: float
    recall: float
    confidence: float | None
    images: int
    classes: list[ClassScore]
    curves: Curves = field(repr=False, compare=False)
    detections: dict[str, np.ndarray] = field(default_factory=dict, repr=False, compare=False)
    comparison: Comparison | None = None
    folder: Path | None = None

    @property
    def fitness(self) -> float:
        """The score that picks best.pt: 0.1 x AP50 + 0.9 x AP."""
        return fitness(self.ap50, self.ap)

    @property
    def scored_classes(self) -> list[ClassScore]:
        """The classes that have objects."""
        return [score for score in self.classes if score.objects]

    @property
    def thresholds(self) -> dict[str, float]:
        """Each class's threshold by name, as `load(conf=...)` takes them."""
        return {score.name: score.threshold for score in self.classes}

    def overall_thresholds(self) -> np.ndarray:
        """Return the (classes,) thresholds to which `precision` and `recall` belong."""
        if self.confidence is None:
            return np.array([score.threshold for score in self.classes])
        return np.full(len(self.classes), self.confidence)

    def as_dict(self) -> dict[str, Any]:
        """Return the scores as plain data, as in metrics.json."""
        scores = {name: getattr(self, name) for name in _OVERALL_FIELDS}
        scores["classes"] = [dict(vars(score)) for score in self.classes]
        if self.comparison:
            scores["comparison"] = asdict(self.comparison)
        return scores


def score_detections(
    truths: Sequence[Truth],
    detections: Sequence[np.ndarray],
    names: Sequence[str],
    rule: ThresholdRule = ThresholdRule(),  # noqa: B008
) -> Metrics:
    """Score each image's (n, 6) x1, y1, x2, y2, confidence, class rows, in its own pixels."""
    detections = scorable_detections(truths, detections)
    rankings = rank_detections(truths, detections)
    curves = curves_of(list(rankings.values()))
    thresholds = choose_thresholds(rule, rankings, curves, len(names))
    every_size, small, medium, large = coco_ap(truths, detections).transpose(1, 0, 2)  # each (classes, IoU thresholds)

    classes = [
        ClassScore(name, 0, 0.0, 0.0, None, None, 0.0, threshold)
        for name, threshold in zip(names, thresholds.per_class.tolist(), strict=True)
    ]
    precisions, recalls = [], []
    for (index, ranking), ap_by_iou in zip(rankings.items(), every_size, strict=True):
        own_threshold = classes[index].threshold
        classes[index] = _class_score(names[index], ranking, ap_by_iou, own_threshold)
        overall = ranking.at(np.array(own_threshold if thresholds.common is None else thresholds.common))
        precisions.append(overall.precision)
        recalls.append(overall.recall)

    return Metrics(
        ap=_mean(every_size) or 0.0,
        ap50=_mean(every_size[:, AT_IOU_50]) or 0.0,
        ap75=_mean(every_size[:, AT_IOU_75]) or 0.0,
        ap_small=_mean(small),
        ap_medium=_mean(medium),
        ap_large=_mean(large),
        precision=_mean(np.array(precisions)) or 0.0,
        recall=_mean(np.array(recalls)) or 0.0,
        confidence=thresholds.common,
        images=len(truths),
        classes=classes,
        curves=curves,
    )


def _class_score(name: str, ranking: Ranking, ap_by_iou: np.ndarray, threshold: float) -> ClassScore:
    at_threshold = ranking.at(np.array(threshold))
    return ClassScore(
        name=name,
        objects=ranking.objects,
        precision=float(at_threshold.precision),
        recall=float(at_threshold.recall),
        ap50=float(ap_by_iou[AT_IOU_50]),
        ap=float(ap_by_iou.mean()),
        best_f1=ranking.best_f1(),
        threshold=threshold,
    )


def _mean(values: np.ndarray) -> float | None:
    """Return the mean of the values that are not NaN, or None if there are none."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if known.size else None
