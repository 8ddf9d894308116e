"""How well anchors fit a dataset's boxes, and fitting new ones. Sizes are widths and heights in pixels."""

import numpy as np

MIN_RECALL = 0.98  # below this share of objects with a matching anchor, the anchors are refitted
MAX_SAMPLE = 10_000


def _mismatch(log_sizes: np.ndarray, log_anchors: np.ndarray) -> np.ndarray:
    """Return (n, anchors): the log of the worst side ratio, which is what matching limits."""
    widths, heights = (np.abs(log_sizes[:, None, side] - log_anchors[:, side]) for side in (0, 1))
    return np.maximum(widths, heights)


def anchor_recall(sizes: np.ndarray, anchors: np.ndarray, threshold: float = 4.0) -> float:
    """Return the share of (n, 2) sizes that match at least one of the (k, 2) anchors."""
    if not len(sizes):
        return 1.0
    return float((_mismatch(np.log(np.maximum(sizes, 1e-6)), np.log(anchors)).min(1) < np.log(threshold)).mean())


def fit_anchors(sizes: np.ndarray, count: int) -> np.ndarray:
    """Return (count, 2) anchors, smallest first, by k-means on log sizes with matching's own distance."""
    points = np.log(np.maximum(sizes, 1.0))
    points = points[np.argsort(points.sum(1), kind="stable")][:: -(-len(points) // MAX_SAMPLE)]
    centres = points[((np.arange(count) + 0.5) / count * len(points)).astype(int)]
    for _ in range(50):
        distances = _mismatch(points, centres)
        # Weighing by distance pulls anchors towards the unusual shapes, which are the ones that go unmatched.
        nearest, weights = distances.argmin(1), distances.min(1) + 0.05
        for index in np.unique(nearest):
            centres[index] = np.average(points[nearest == index], 0, weights[nearest == index])
    return np.exp(centres[np.argsort(centres.sum(1))])
