"""The numbers behind the report's charts. The page draws them as SVG, on axes that run from 0 to 1."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from hotcoco.metrics import calibration_curve

from ....utils.columns import Detection
from ....utils.metrics.curves import CONFIDENCES
from ....utils.metrics.errors import Judged, Outcome
from ....utils.metrics.scores import Metrics

RELIABILITY_BINS = 10

Line = list[tuple[float, float]]


class ReliabilityBin(NamedTuple):
    """The detections in one range of confidence."""

    confidence: float  # their mean
    share_correct: float
    detections: int


def reliability(images: Sequence[Judged]) -> list[ReliabilityBin]:
    """Return the bins that hold any detections."""
    confidences = np.concatenate([image.rows[:, Detection.CONFIDENCE] for image in images])
    correct = np.concatenate([image.outcomes == Outcome.CORRECT for image in images])
    bins = calibration_curve(confidences, correct, RELIABILITY_BINS)
    return [ReliabilityBin(one["avg_confidence"], one["avg_accuracy"], one["count"]) for one in bins if one["count"]]


def precision_line(metrics: Metrics) -> Line:
    """Return the mean precision by threshold, over the classes of which anything is found there."""
    finding = (metrics.curves.recall > 0).sum(0)
    known = finding > 0
    means = metrics.curves.precision.sum(0)[known] / finding[known]
    return list(zip(CONFIDENCES[known].tolist(), means.tolist(), strict=True))


def recall_line(metrics: Metrics) -> Line:
    """Return the mean recall by threshold."""
    return list(zip(CONFIDENCES.tolist(), metrics.curves.recall.mean(0).tolist(), strict=True))
