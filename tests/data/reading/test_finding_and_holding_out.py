import re
from pathlib import Path

import pytest
from dataset_builders import NAMES, lay_out, refusal, write, yolo_dataset

from yolov3 import InputError, read_dataset
from yolov3.data.reading.read import locate_dataset, read_training_splits


def test_training_needs_objects_on_both_sides(tmp_path):
    with pytest.raises(InputError, match="too few labelled images"):
        read_training_splits(lay_out(tmp_path / "one", "a.jpg a.xml b.jpg"))
    with pytest.raises(InputError, match="no objects to learn from"):
        read_training_splits(yolo_dataset(tmp_path / "empty", ""))


def test_bundled_names_are_found_unless_the_user_has_that_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bundled = Path(__file__).resolve().parents[3] / "data"
    assert locate_dataset("coco.yaml") == locate_dataset("data/coco.yaml") == bundled / "coco.yaml"
    assert locate_dataset("voc.yaml") == bundled / "VOC.yaml"
    assert "Did you mean 'coco128.yaml'" in refusal("coco182.yaml")
    assert "no such dataset" in refusal("elsewhere/coco.yaml")
    yolo_dataset(tmp_path).rename("coco.yaml")
    dataset = read_dataset("coco.yaml")
    assert (dataset.names, dataset.category_ids) == (NAMES, None)
    names = re.search(r"names:.*toothbrush", (bundled / "coco.yaml").read_text(), re.DOTALL)[0]
    assert read_dataset(write(tmp_path / "coco.yaml", f"train: images/train\n{names}")).category_ids[-1] == 90
