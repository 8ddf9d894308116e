import numpy as np
import pytest

from yolov3.data.sources.find import Source
from yolov3.data.sources.frames import Frame
from yolov3.engine.detection.tracking import Tracking

pytest.importorskip("lap")
CAR, TRUCK, VEHICLE = range(3)


def count(frames):
    """Each frame lists (left edge, class) pairs."""
    tracking, source = Tracking({CAR: "car", TRUCK: "truck", VEHICLE: "vehicle"}), Source("video", "a.mp4", "a.mp4")
    for number, objects in enumerate(frames, 1):
        rows = np.array([[left, 0, left + 20, 20, 0.9, label] for left, label in objects], np.float32).reshape(-1, 6)
        tracking.update(Frame(source, np.zeros((20, 200, 3), np.uint8), number), rows)
    return tracking.object_counts()["a.mp4"]


def test_an_object_whose_class_flickers_counts_once():
    assert count([[(0, TRUCK)], [(1, CAR)], [(2, CAR)]]) == {"car": 1}
    assert sum(count([[(0, TRUCK)], [(1, CAR)]]).values()) == 1


def test_a_box_that_never_gets_an_id_is_not_counted():
    assert count([[], [(0, CAR)], []]) == {}


def test_an_object_with_several_labels_counts_under_each():
    assert count([[(0, CAR), (0, VEHICLE), (90, TRUCK), (90, VEHICLE)]] * 3) == {"car": 1, "truck": 1, "vehicle": 2}


def test_a_second_box_on_one_object_is_not_another_object():
    assert count([[(0, CAR)], *[[(0, CAR), (1, TRUCK), (90, TRUCK)]] * 3]) == {"car": 1, "truck": 1}
