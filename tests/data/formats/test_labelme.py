import json

import numpy as np
import pytest
from dataset_builders import HEIGHT, OBJECTS, WIDTH, contents, labelme_document, picture, refusal, write, write_json

from yolov3 import read_dataset
from yolov3.data.dataset import Kind


def shape(shape_type, *points, label="ant", **more):
    return {"label": label, "shape_type": shape_type, "points": points, **more}


def folder(root, *shapes, **changes):
    picture(root / "a.jpg")
    write_json(root / "a.json", labelme_document(list(shapes), **changes))
    return root


@pytest.mark.parametrize(
    "shapes",
    [
        [shape("rectangle", (30, 10), (10, 30))],
        [shape("rectangle", (10, 10), (30, 10), (30, 30), (10, 30), score=0.9, group_id=None)],
        [shape("rotation", (20, 10), (30, 20), (20, 30), (10, 20), direction=0.785)],
        [shape("circle", (20, 20), (26, 28))],
        [shape("mask", (10, 10), (30, 30), mask="AAAA")],
        [shape(None, (10, 12), ("30", 10), (15.5, 30), label=" ant\xa0")],
        [shape("polygon", (10, 10), (12, 10), (10, 14), group_id=0), shape("mask", (25, 25), (30, 30), group_id=0)],
        [shape("rectangle", (10, 10), (30, 30)), shape("point", (9, 9), label="eye"), shape("line", (1, 1), (9, 9))],
        [shape("rectangle", (10, 10), (30, 30)), shape("rectangle", (1, 1), (9, 9), label="__ignore__")],
    ],
)
def test_a_shape_is_read_as_the_box_around_it(tmp_path, shapes):
    assert contents(folder(tmp_path, *shapes)) == {"a.jpg": OBJECTS[:1]}
    assert read_dataset(tmp_path).names == ["ant"]


def test_random_polygons_give_their_extremes(tmp_path):
    rng = np.random.default_rng(0)
    polygons = [rng.random((rng.integers(3, 30), 2)) for _ in range(50)]
    shapes = [shape("polygon", *(points * (WIDTH, HEIGHT)).tolist()) for points in polygons]
    expected = [[*(points.min(0) + points.max(0)) / 2, *np.ptp(points, axis=0)] for points in polygons]
    np.testing.assert_allclose(read_dataset(folder(tmp_path, *shapes))[0].boxes, expected, atol=1e-6)


def test_a_circle_at_the_edge_is_clipped(tmp_path):
    assert contents(folder(tmp_path, shape("circle", (0, 20), (20, 20)))) == {"a.jpg": [((0.125, 0.5, 0.25, 1), [0])]}


def test_rectangles_in_a_group_stay_apart_and_may_be_difficult(tmp_path):
    first = shape("rectangle", (10, 10), (30, 30), group_id=1)
    second = shape("rectangle", (40, 10), (50, 30), group_id=1, difficult=True)
    assert read_dataset(folder(tmp_path, first, second)).kinds.tolist() == [Kind.OBJECT, Kind.DIFFICULT]


def test_shapes_are_found_after_a_large_copy_of_the_image(tmp_path):
    document = labelme_document(imageData="A" * 100_000)
    write(folder(tmp_path) / "a.json", "\ufeff" + json.dumps(document, sort_keys=True))
    assert contents(tmp_path) == {"a.jpg": OBJECTS}


@pytest.mark.parametrize(
    ("wrong", "mention"),
    [
        (shape("star", (1, 1), (9, 9)), "shape_type is 'star'"),
        (shape("rectangle", (1, 1)), "cannot have 1 point"),
        (shape("polygon", (1, 1), (9, float("nan")), (1, 9)), "not a finite number"),
        (shape("rectangle", (1, 1), (9, 9), label=""), "has no label"),
        (shape("rectangle", (1, 1), (200, 9)), "outside the image"),
        (shape("rectangle", 1, 1, 9, 9), "not a list of [x, y]"),
    ],
)
def test_a_wrong_shape_is_named_by_its_position(tmp_path, wrong, mention):
    message = refusal(folder(tmp_path, shape("point", (1, 1)), wrong))
    assert "a.json: shape 2: " in message and mention in message


@pytest.mark.parametrize("content", [b"", b'{"version": "5', json.dumps(labelme_document()).encode("utf-16")])
def test_a_damaged_file_is_not_taken_for_background(tmp_path, content):
    picture(folder(tmp_path, shape("circle", (20, 20), (26, 28))) / "b.jpg")
    write(tmp_path / "b.json", content)
    assert "b.json" in refusal(tmp_path)


def test_another_size_is_refused(tmp_path):
    assert "EXIF" in refusal(folder(tmp_path, shape("circle", (9, 9), (9, 5)), imageWidth=HEIGHT, imageHeight=WIDTH))
