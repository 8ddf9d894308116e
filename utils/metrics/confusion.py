"""The confusion matrix, kept as counts of the pairs of classes that occur."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from .errors import Outcome, judge_images
from .matches import above_thresholds, classes_of
from .truth import Truth

BACKGROUND = -1


def confusion_counts(
    truths: Sequence[Truth], detections: Sequence[np.ndarray], thresholds: np.ndarray
) -> Counter[tuple[int, int]]:
    """Count the (predicted class, true class) pairs among the detections above (classes,) thresholds.

    Every detection counts once, so a predicted class's counts give its precision. A wrong class on a real object is a
    confusion, even if the right class was reported too. Any other false positive, and a miss, pair with BACKGROUND.
    """
    images = judge_images(truths, [above_thresholds(rows, thresholds) for rows in detections])
    counts: Counter[tuple[int, int]] = Counter()
    for truth, image in zip(truths, images, strict=True):
        on_an_object = np.isin(image.outcomes, [Outcome.CORRECT, Outcome.WRONG_CLASS])
        seen = image.labels[on_an_object]
        true = np.full(len(image.rows), BACKGROUND)
        true[on_an_object] = truth.classes[seen]
        counts.update(zip(classes_of(image.rows).tolist(), true.tolist(), strict=True))

        unseen = image.unfound.copy()
        unseen[seen] = False
        counts.update((BACKGROUND, label) for label in truth.classes[unseen].tolist())
    return counts
