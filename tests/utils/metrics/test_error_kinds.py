import numpy as np
import pytest
from scored_scenes import as_hotcoco, found, random_scenes, truth

from yolov3.utils.metrics.errors import Outcome, error_costs, judge_images, list_errors

BOX, BESIDE, FAR = [0, 0, 10, 10], [6, 0, 16, 10], [50, 50, 60, 60]
TIDE_KEYS = {
    Outcome.WRONG_CLASS: "Cls",
    Outcome.POOR_BOX: "Loc",
    Outcome.WRONG_CLASS_AND_POOR_BOX: "Both",
    Outcome.DUPLICATE: "Dupe",
    Outcome.BACKGROUND: "Bkg",
    Outcome.MISSED: "Miss",
}


def errors_of(truths, detections):
    return [(e.kind.words, e.label, e.prediction) for e in list_errors(truths, judge_images(truths, detections))]


@pytest.mark.parametrize("seed", range(3))
def test_costs_and_counts_equal_tides_where_objects_stand_apart(seed):
    truths, detections = random_scenes(seed)
    evaluation = as_hotcoco(truths, detections)
    tide = evaluation.tide_errors()
    images = judge_images(truths, detections)
    kinds = [error.kind for error in list_errors(truths, images)]
    assert {key: kinds.count(kind) for kind, key in TIDE_KEYS.items()} == tide["counts"]
    assert min(tide["counts"].values()) > 0
    costs = error_costs(truths, images)
    assert costs == pytest.approx({kind: tide["delta_ap"][key] for kind, key in TIDE_KEYS.items()}, abs=1e-6)


def test_a_wrong_class_stays_one_beside_an_object_of_that_class():
    assert errors_of([truth([BOX, BESIDE], [0, 1])], [found([*BOX, 0.9, 1], [*BESIDE, 0.8, 1])]) == [
        ("wrong class", 0, 1)
    ]


def test_an_object_with_two_labels():
    white, king, queen = range(3)
    truths = [truth([BOX, BOX], [white, king]), truth([BOX, BOX], [white, queen])]
    detections = [found([*BOX, 0.9, white], [*BOX, 0.8, queen]), found([*BOX, 0.9, white])]
    assert errors_of(truths, detections) == [("wrong class", king, queen), ("missed", queen, None)]


def test_a_class_that_an_image_does_not_vouch_for_is_no_error():
    scene = truth([BOX], [0])
    rows = found([*BOX, 0.9, 0], [*FAR, 0.9, 1])
    assert errors_of([scene], [rows]) == [("background", None, 1)]
    assert errors_of([scene._replace(vouched=np.array([True, False]))], [rows]) == []


def test_a_class_that_is_never_found_costs_its_whole_share():
    truths = [truth([BOX, FAR], [0, 1])]
    assert error_costs(truths, judge_images(truths, [found([*BOX, 0.9, 0])]))[Outcome.MISSED] == pytest.approx(0.5)
