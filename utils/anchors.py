"""How well anchors fit a dataset's boxes, and fitting new ones. Sizes are widths and heights in pixels."""

import math

import numpy as np

MIN_RECALL = 0.98  # below this share of objects with a matching anchor, the anchors are refitted
MAX_SAMPLE = 10_000
KMEANS_ROUNDS = 50
MIN_WEIGHT = 0.05  # of a size that lies exactly on an anchor


def _mismatch(log_sizes: np.ndarray, log_anchors: np.ndarray) -> np.ndarray:
    """Return (n, anchors): the log of the worst side ratio, which is what matching limits."""
    log_widths, log_heights = log_sizes.T
    anchor_widths, anchor_heights = log_anchors.T
    width_mismatch = np.abs(log_widths[:, None] - anchor_widths)
    height_mismatch = np.abs(log_heights[:, None] - anchor_heights)
    return np.maximum(width_mismatch, height_mismatch)


def has_anchor(sizes: np.ndarray, anchors: np.ndarray, max_ratio: float = 4.0) -> np.ndarray:
    """Return (n,) bool: whether each of the (n, 2) sizes matches at least one of the (k, 2) anchors."""
    log_sizes = np.log(np.maximum(sizes, 1e-6))
    least_mismatch = _mismatch(log_sizes, np.log(anchors)).min(1)
    return least_mismatch < np.log(max_ratio)


def anchor_recall(sizes: np.ndarray, anchors: np.ndarray, max_ratio: float = 4.0) -> float:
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
