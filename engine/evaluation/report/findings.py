"""Everything that the report says, before it is laid out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ....data.dataset import Dataset
from ....utils.metrics.errors import Error, Judged, Outcome, error_costs, judge_images, list_errors
from ....utils.metrics.matches import above_thresholds
from ....utils.metrics.scores import Metrics
from ....utils.metrics.suspects import Suspect, find_suspects
from ....utils.metrics.truth import Truth
from ..scoring import truths_of

FIRM_SCORE = 0.5


@dataclass(frozen=True)
class Findings:
    """A model's errors on a split, and the split's suspected label errors."""

    dataset: Dataset
    metrics: Metrics
    truths: list[Truth]
    judged: list[Judged]  # per image: the detections at any confidence
    reported: list[Judged]  # per image: those above the thresholds of the overall precision and recall
    costs: dict[Outcome, float]  # in AP50, from `judged`
    errors: list[Error]  # from `reported`
    suspects: list[Suspect]

    @property
    def firm_suspects(self) -> int:
        """How many of the suspects are worth a look first."""
        return sum(suspect.score >= FIRM_SCORE for suspect in self.suspects)


def gather_findings(
    dataset: Dataset, metrics: Metrics, detections: Sequence[np.ndarray], evidence: Sequence[np.ndarray]
) -> Findings:
    """Judge the (n, 6) `detections` that `metrics` scored, and check the labels against those of `evidence`."""
    truths = truths_of(dataset)
    thresholds = metrics.overall_thresholds()
    judged = judge_images(truths, detections)
    reported = judge_images(truths, [above_thresholds(rows, thresholds) for rows in detections])
    return Findings(
        dataset=dataset,
        metrics=metrics,
        truths=truths,
        judged=judged,
        reported=reported,
        costs=error_costs(truths, judged),
        errors=list_errors(truths, reported),
        suspects=find_suspects(truths, evidence),
    )
