"""How well anchors fit a dataset's boxes, and fitting new ones. Sizes are widths and heights in pixels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .errors import first_few
from .loss_hyp import DEFAULT_HYP

MIN_RECALL = 0.98  # below this share of objects with a matching anchor, the anchors are refitted
MAX_RATIO = DEFAULT_HYP["anchor_t"]  # between a side of a box and that of an anchor that matches it
SMALLEST_SIDE = 1e-6  # a side of 0 has no logarithm
MAX_SAMPLE = 10_000
KMEANS_ROUNDS = 50
MIN_WEIGHT = 0.05  # of a size that lies exactly on an anchor

# A class is judged less strictly than the whole, since a few odd boxes are a large share of a rare one.
CLASS_TOLERANCE = 5  # times the share that may go unmatched overall
MAX_CLASS_MISSES = 0.5
MIN_CLASS_MISSES = 5  # labels
MAX_REFITS = 4


class LabelSizes(NamedTuple):
    sizes: np.ndarray  # (n, 2): width, height in pixels
    classes: np.ndarray  # (n,)


@dataclass(frozen=True)
class AnchorFit:
    """How well some anchors cover a dataset's labels."""

    anchors: np.ndarray  # (k, 2)
    unmatched: np.ndarray  # (n,) bool
    recall: float
    neglected: dict[int, float]  # the classes that are matched too seldom, and their recall
    is_good: bool

    @property
    def rank(self) -> tuple[int, float]:
        """Higher is better: fewer neglected classes first, then more matches."""
        return -len(self.neglected), self.recall

    def describe_neglected(self, names: Sequence[str]) -> str:
        """Return "0% of 'scratch', 40% of 'crack'"."""
        return first_few(f"{recall:.0%} of {names[index]!r}" for index, recall in self.neglected.items())


def _mismatch(log_sizes: np.ndarray, log_anchors: np.ndarray) -> np.ndarray:
    """Return (n, anchors): the log of the worst side ratio, which is what matching limits."""
    log_widths, log_heights = log_sizes.T
    anchor_widths, anchor_heights = log_anchors.T
    width_mismatch = np.abs(log_widths[:, None] - anchor_widths)
    height_mismatch = np.abs(log_heights[:, None] - anchor_heights)
    return np.maximum(width_mismatch, height_mismatch)


def has_anchor(sizes: np.ndarray, anchors: np.ndarray, max_ratio: float = MAX_RATIO) -> np.ndarray:
    """Return (n,) bool: whether each of the (n, 2) sizes matches at least one of the (k, 2) anchors."""
    log_sizes = np.log(np.maximum(sizes, SMALLEST_SIDE))
    least_mismatch = _mismatch(log_sizes, np.log(anchors)).min(1)
    return least_mismatch < np.log(max_ratio)


def anchor_recall(sizes: np.ndarray, anchors: np.ndarray, max_ratio: float = MAX_RATIO) -> float:
    """Return the share of (n, 2) sizes that match at least one of the (k, 2) anchors."""
    if len(sizes) == 0:
        return 1.0
    return float(has_anchor(sizes, anchors, max_ratio).mean())


def _by_area(log_sizes: np.ndarray) -> np.ndarray:
    return log_sizes[np.argsort(log_sizes.sum(1), kind="stable")]


def fit_anchors(sizes: np.ndarray, count: int) -> np.ndarray:
    """Return (count, 2) anchors, smallest first, by k-means on log sizes with matching's own distance."""
    points = _by_area(np.log(np.maximum(sizes, 1.0)))
    spacing = math.ceil(len(points) / MAX_SAMPLE)
    points = points[::spacing]
    quantiles = (np.arange(count) + 0.5) / count
    centres = points[(quantiles * len(points)).astype(int)]
    for _ in range(KMEANS_ROUNDS):
        distances = _mismatch(points, centres)
        nearest = distances.argmin(1)
        # Weighing by distance pulls anchors towards the unusual shapes, which are the ones that go unmatched.
        weights = distances.min(1) + MIN_WEIGHT
        for index in np.unique(nearest):
            members = nearest == index
            centres[index] = np.average(points[members], axis=0, weights=weights[members])
    return np.exp(_by_area(centres))


def judge_anchors(
    labels: LabelSizes, anchors: np.ndarray, max_ratio: float = MAX_RATIO, min_recall: float = MIN_RECALL
) -> AnchorFit:
    """Measure (k, 2) anchors against at least one label, overall and class by class."""
    unmatched = ~has_anchor(labels.sizes, anchors, max_ratio)
    recall = 1 - float(unmatched.mean())
    counts = np.bincount(labels.classes)
    misses = np.bincount(labels.classes[unmatched], minlength=len(counts))
    allowed_share = min(CLASS_TOLERANCE * (1 - min_recall), MAX_CLASS_MISSES)
    is_neglected = (misses > allowed_share * counts) & (misses >= MIN_CLASS_MISSES)
    neglected = {int(index): float(1 - misses[index] / counts[index]) for index in np.flatnonzero(is_neglected)}
    return AnchorFit(anchors, unmatched, recall, neglected, is_good=recall >= min_recall and not neglected)


def fit_anchors_to_classes(labels: LabelSizes, count: int, max_ratio: float, min_recall: float) -> AnchorFit:
    """Fit `count` anchors. While a class is neglected, fit again with its unmatched sizes worth one more anchor."""
    sizes = labels.sizes
    fits = []
    for _ in range(MAX_REFITS):
        fit = judge_anchors(labels, fit_anchors(sizes, count), max_ratio, min_recall)
        fits.append(fit)
        if not fit.neglected:
            break
        missed = labels.sizes[fit.unmatched & np.isin(labels.classes, list(fit.neglected))]
        labels_per_anchor = math.ceil(len(labels.sizes) / count)
        sizes = np.concatenate([sizes, np.resize(missed, (labels_per_anchor, 2))])
    return max(fits, key=lambda fit: fit.rank)
