import numpy as np
import pytest
from scored_scenes import found, truth

from yolov3.utils.metrics.evidence import average_views
from yolov3.utils.metrics.suspects import find_suspects

BOX, BESIDE, FAR = [0, 0, 10, 10], [6, 0, 16, 10], [50, 50, 60, 60]
WHITE, BLACK, KING, QUEEN = range(4)
PIECES = [[WHITE, KING], [WHITE, QUEEN], [BLACK, KING], [BLACK, QUEEN]]


def suspects_of(scene, rows, usual=([0], [1])):
    """Return the suspects when this image joins many whose labels are right."""
    truths = [truth([BOX] * len(classes), classes) for classes in usual * 15]
    detections = [found(*([*BOX, 0.9, index] for index in classes)) for classes in usual * 15]
    suspects = find_suspects([scene, *truths], [rows, *detections])
    return [(one.kind.value, one.label, one.suggestion, one.box) for one in suspects]


@pytest.mark.parametrize(
    ("scene", "rows", "expected"),
    [
        (truth([BOX], [0]), found([*BOX, 0.8, 0], [*BOX, 0.3, 1]), []),
        (truth([BOX], [0]), found([*BOX, 0.8, 1], [*BOX, 0.1, 0]), [("wrong class", 0, 1, BOX)]),
        (truth([], []), found([*BOX, 0.8, 1], [*BOX, 0.4, 0]), [("missing", None, 1, BOX)]),
        (truth([BOX], [0]), found([*BESIDE, 0.8, 0]), [("misplaced", 0, 0, BOX)]),
        (truth([BOX], [0]), found([*BOX, 0.8, 0], [*BESIDE, 0.8, 0]), [("missing", None, 0, BESIDE)]),
        (truth([BOX], [0]), found(), [("spurious", 0, None, BOX)]),
        (truth([[0, 0, 99, 99]], [0], crowd=[0]), found([*FAR, 0.9, 0]), []),
        (truth([BOX, FAR], [0, 0], difficult=[0, 1]), found([*FAR, 0.9, 0]), []),
        (truth([], [])._replace(vouched=np.array([True, False])), found([*BOX, 0.9, 1]), []),
    ],
)
def test_each_kind(scene, rows, expected):
    assert suspects_of(scene, rows) == expected


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([WHITE, KING], []),
        ([WHITE, QUEEN], [("wrong class", QUEEN, KING, BOX)]),
        ([WHITE, BLACK], [("wrong class", BLACK, KING, BOX)]),
        ([QUEEN, KING], [("wrong class", QUEEN, WHITE, BOX)]),
        ([WHITE], [("missing", None, KING, BOX)]),
        ([], [("missing", None, WHITE, BOX), ("missing", None, KING, BOX)]),
    ],
)
def test_a_white_king_with_these_labels(labels, expected):
    rows = found([*BOX, 0.9, WHITE], [*BOX, 0.8, KING], [*BOX, 0.05, QUEEN], [*BOX, 0.02, BLACK])
    assert suspects_of(truth([BOX] * len(labels), labels), rows, PIECES) == expected


def test_the_firmest_come_first():
    truths = [truth([], []), truth([BOX], [0]), truth([], [])]
    detections = [found([*BOX, 0.3, 0]), found([*BOX, 0.9, 1]), found([*BOX, 0.7, 0])]
    assert [suspect.image for suspect in find_suspects(truths, detections)] == [1, 2, 0]


@pytest.mark.parametrize(
    ("rival", "label", "mixed_up", "usual", "first"),
    [
        (0.6, 0.1, 0, 0.9, "wrong class"),
        (0.6, 0.1, 5, 0.9, "missing"),  # the model often mixes classes up
        (0.9, 0.01, 5, 0.9, "wrong class"),  # even such a model is believed where it has no doubt
        (0.2, 0.0, 0, 0.2, "missing"),  # the model is never confident
    ],
)
def test_a_wrong_class_ranks_by_how_far_the_model_can_judge(rival, label, mixed_up, usual, first):
    on_labels = [found([*BOX, rival, 1], [*BOX, label, 0])]
    on_labels += [found([*BOX, 0.5, 1], [*BOX, 0.4, 0])] * mixed_up
    on_labels += [found([*BOX, usual, 0])] * 10
    truths = [truth([], [])] + [truth([BOX], [0])] * len(on_labels)
    assert find_suspects(truths, [found([*BOX, 0.6, 0]), *on_labels])[0].kind.value == first


def test_a_missing_label_gets_the_box_that_the_detections_agree_on():
    rows = found([0, 0, 10, 10, 0.8, 0], [0, 0, 15, 10, 0.4, 0], [*FAR, 0.05, 0])
    assert suspects_of(truth([], []), rows) == [("missing", None, 0, [0, 0, 11, 10])]


def test_what_only_one_view_sees_counts_half():
    pooled = average_views(found([*BOX, 0.8, 0], [*FAR, 0.6, 0]), found([*BOX, 0.4, 0], [*FAR, 0.2, 1]))
    assert pooled[:, 4].tolist() == pytest.approx([0.6, 0.3, 0.6, 0.1])
