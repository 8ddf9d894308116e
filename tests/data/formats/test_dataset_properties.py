"""Whatever a file holds, reading gives sound records or an InputError."""

import json
import random

import numpy as np
import pytest
from dataset_builders import ROWS, YAML, coco_document, labelme_document, picture, voc_xml, write, yolo_dataset

from yolov3 import InputError, read_dataset

PIECES = [
    *"\n\r\t ,;.-#:[]{}<>/\\&*!|'\"\0\ufeff\x85é7",
    *["nan", "inf", "1e999", "-0", "9" * 30, "9" * 5000, "null", "~", "..", "<<: ", "? ", "- ", "\\ud800", "²", "bee"],
]
VALUES = [None, True, -1, 0, 0.5, 1e308, 10**400, float("nan"), "", "x", "²", "~\ud800/a", [], [[]], [1] * 4, {}, [{}]]


def mutated(text, rng):
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(text))
        text = text[:start] + rng.choice(PIECES) + text[start + rng.choice([0, 0, 1, 3, 10]) :]
    return text.encode() + b"\xff" * (rng.random() < 0.02)


def with_a_value_replaced(value, rng):
    if not value or not isinstance(value, dict | list) or rng.random() < 0.08:
        return rng.choice(VALUES)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = with_a_value_replaced(value[key], rng)
    return value


def is_read_soundly(data):
    try:
        dataset = read_dataset(data)
    except InputError as error:
        assert str(data.parent) in str(error)
        return False
    classes, centres, sides = np.split(dataset.labels, [1, 3], axis=1)
    assert ((classes >= 0) & (classes < len(dataset.names))).all()
    assert (sides > 0).all() and (np.abs(centres - 0.5) + sides / 2 <= 0.5 + 1e-6).all()
    assert np.isfinite(dataset.areas).all() and dataset.starts[-1] == len(dataset.labels)
    return True


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels/train/a.txt", ROWS + "stag beetle 0.1 0.1 0.5 0.1 0.3 0.6\n"),
        ("labels/train/a.xml", '<?xml version="1.0" encoding="utf-8"?>' + voc_xml(extra="<difficult>0</difficult>")),
        ("images/train/coco.json", json.dumps(coco_document())),
        ("labels/train/a.json", json.dumps(labelme_document())),
        ("data.yaml", f"path: .\n{YAML}nc: 3\nparents:\n  ant: &x bee\n  stag beetle: *x\ncategory_ids: [4, 5, 6]\n"),
        ("set.data", "classes = 2\ntrain = images/train\nbackup = backup/\n"),
    ],
    ids=["yolo", "voc", "coco", "labelme", "yaml", "darknet"],
)
def test_mutated_text(tmp_path, name, text):
    data, rng = yolo_dataset(tmp_path), random.Random(0)
    if name.endswith((".xml", ".json")):
        (tmp_path / "labels/train/a.txt").unlink()
    data = tmp_path / name if name.endswith(".data") else data
    outcomes = set()
    for _ in range(300):
        write(tmp_path / name, mutated(text, rng))
        outcomes.add(is_read_soundly(data))
    assert outcomes == {True, False}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["coco.json", "data.yaml", "a.json"])
def test_values_of_the_wrong_type(tmp_path, name):
    def document():
        if name == "data.yaml":
            return {
                **{"path": ".", "train": ["coco.json"], "nc": 2, "names": {"0": "ant", "1": "bee"}},
                **{"parents": {"ant": ["bee"]}, "category_ids": [1, 5], "download": ["bash get.sh"]},
            }
        if name == "a.json":
            shapes = [{"label": "ant", "shape_type": "circle", "points": [[9, 9], [9, 5]], "difficult": False}]
            shapes += [{"label": "bee", "group_id": 1, "points": [[1, 1], [9, y], [1, 9]]} for y in (5, 20)]
            return labelme_document(shapes)
        coco = coco_document()
        coco["annotations"][0].update(area=9, iscrowd=0, bbox=[], segmentation=[[1, 1, 9, 9, 1, 9]])
        return coco

    picture(tmp_path / "a.jpg")
    write(tmp_path / "coco.json", json.dumps(coco_document()))
    data = write(tmp_path / "data.yaml", "train: a.jpg") if name == "a.json" else tmp_path / name
    rng, outcomes = random.Random(0), set()
    for _ in range(500):
        write(tmp_path / name, json.dumps(with_a_value_replaced(document(), rng)))
        outcomes.add(is_read_soundly(data))
    assert outcomes == {True, False}
