import numpy as np
import pytest
from scored_scenes import found, truth

from yolov3.utils.metrics.confusion import BACKGROUND, confusion_counts
from yolov3.utils.metrics.scores import score_detections

BOX = [0, 0, 10, 10]
THRESHOLDS = np.full(4, 0.25)


def test_second_labels_wrong_labels_and_empty_images():
    truths = [truth([BOX, BOX], [0, 1]), truth([BOX], [0]), truth([], []), truth([BOX], [2])]
    rows = [found([*BOX, 0.9, 1], [*BOX, 0.8, 0]), found([*BOX, 0.9, 2]), found([*BOX, 0.9, 1]), found([*BOX, 0.1, 2])]
    expected = {(0, 0): 1, (1, 1): 1, (2, 0): 1, (1, BACKGROUND): 1, (BACKGROUND, 2): 1}
    assert confusion_counts(truths, rows, THRESHOLDS) == expected


def test_every_wrong_class_on_an_object_is_a_confusion_and_a_duplicate_is_not():
    rows = found([*BOX, 0.9, 1], [*BOX, 0.8, 0], [*BOX, 0.7, 2], [0, 0, 10, 7, 0.6, 0])
    expected = {(0, 0): 1, (1, 0): 1, (2, 0): 1, (0, BACKGROUND): 1}
    assert confusion_counts([truth([BOX], [0])], [rows], THRESHOLDS) == expected


def test_a_wrong_class_pairs_with_the_label_that_it_excludes():
    white, black, king, queen = range(4)
    truths = [truth([BOX, BOX], pair) for pair in ([white, king], [white, queen], [black, king])]
    rows = [found([*BOX, 0.9, queen], [*BOX, 0.8, black]), found(), found()]
    confused = {pair for pair in confusion_counts(truths, rows, THRESHOLDS) if BACKGROUND not in pair}
    assert confused == {(queen, king), (black, white)}


@pytest.mark.parametrize("seed", range(3))
def test_the_matrix_gives_the_precision_and_recall_beside_it(seed):
    rng, truths, detections = np.random.default_rng(seed), [], []
    for _ in range(10):
        corners = rng.uniform(0, 60, (8, 2))
        boxes = np.hstack([corners, corners + 20])
        truths.append(truth(boxes, rng.integers(3, size=8)))
        guesses = np.tile(boxes, (3, 1)) + rng.normal(0, 2, (24, 4))
        detections.append(found(*np.column_stack([guesses, rng.random(24), rng.integers(3, size=24)])))
    metrics = score_detections(truths, detections, list("abc"))
    counts = confusion_counts(truths, detections, metrics.overall_thresholds())
    matrix = np.array([[counts[predicted, true] for true in (0, 1, 2, BACKGROUND)] for predicted in range(3)])
    assert (matrix.diagonal() / matrix.sum(1)).mean() == pytest.approx(metrics.precision)
    assert (matrix.diagonal() / [score.objects for score in metrics.classes]).mean() == pytest.approx(metrics.recall)
