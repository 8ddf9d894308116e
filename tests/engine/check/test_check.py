import numpy as np
import pytest
from dataset_builders import ROWS, YAML, labelled, write, yolo_dataset
from flat_folders import save_copy, save_scenes
from PIL import Image

from yolov3 import InputError, check
from yolov3.data.limits import MAX_CLASSES


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_healthy_dataset(tmp_path):
    data = yolo_dataset(tmp_path / "set", ROWS + "2 0.25 0.5 0.25 0.5", YAML + "test: images/absent")
    labelled(data.parent, "b.jpg", "".join(f"0 0.{n}5 0.5 0.1 0.2\n" for n in range(9)) + "0 .5 .5 1 .001", seed=2)
    check.main(["--data", str(data), "--img", "320"])
    folder = tmp_path / "runs/check/exp"
    text = " ".join((folder / "report.txt").read_text().split())
    assert "0 ant 11 1 1 bee 1 1 2 stag beetle 1 0" in text
    for fact in ("11.0 to 1", "Multi-label objects: 1 of 12", "median 32x32", "91.7% of objects match", "Errors: 0"):
        assert fact in text
    for warning in ("no objects in val: stag beetle", "pixels across at this --imgsz: 1", "'images/absent'"):
        assert warning in text
    for name in ("train_sheet.jpg", "val_sheet.jpg", "labels.jpg"):
        with Image.open(folder / name) as sheet:
            assert np.asarray(sheet).std() > 10


def test_anchors_of_a_darknet_cfg(tmp_path):
    layers = "[net]\n[convolutional]\nfilters=8\nsize=1\nactivation=linear\n[yolo]\nmask=0\nanchors=160,160\nclasses=3"
    report = check.run(data=yolo_dataset(tmp_path / "set"), cfg=write(tmp_path / "net.cfg", layers), noplots=True)
    assert report.anchor_recall == 1


def test_every_error_is_listed_and_the_exit_is_2(tmp_path):
    data = yolo_dataset(tmp_path / "set", "7 0.5 0.5 0.1 0.1\n" * 150)
    hidden = labelled(data.parent, "b.png")
    write(hidden, hidden.read_bytes()[:100] + bytes(500) + hidden.read_bytes()[600:])
    with pytest.raises(SystemExit) as caught:
        check.main(["--data", str(data), "--noplots"])
    text = (tmp_path / "runs/check/exp/report.txt").read_text()
    assert caught.value.code == 2
    assert all(f"a.txt:{line}: class 7" in text for line in range(1, 151))
    assert "b.png: cannot be decoded" in text


def test_the_same_picture_in_train_and_val_is_found_in_any_format(tmp_path):
    data = yolo_dataset(tmp_path / "set")
    twins = labelled(data.parent, "b.png", seed=5), labelled(data.parent, "renamed.bmp", split="val", seed=5)
    report = check.run(data=data, noplots=True)
    assert report.shared_images == [tuple(map(str, twins))]
    assert not report.errors


def test_a_resized_copy_in_test_is_found(tmp_path):
    save_scenes(tmp_path / "set" / "train", range(5))
    save_scenes(tmp_path / "set" / "test", range(5, 8))
    original = tmp_path / "set" / "train" / "2.png"
    copy = save_copy(original, tmp_path / "set" / "test" / "small.jpg", side=32)
    assert check.run(data=tmp_path / "set", noplots=True).shared_images == [(str(original), str(copy))]


@pytest.mark.slow
def test_the_most_classes_that_a_dataset_may_have(tmp_path, caplog):
    rows = "".join(f"{index} {0.2 + index / 1e5} 0.5 0.1 0.1\n" for index in range(499, MAX_CLASSES, 500))
    write(tmp_path / "set" / "names.txt", "".join(f"species {index}\n" for index in range(MAX_CLASSES)))
    data = yolo_dataset(tmp_path / "set", rows, "train: images/train\nval: images/val\nnames: names.txt")
    report = check.run(data=data)
    assert not report.errors and "49999 species 49999" in report.file.read_text()
    assert len(caplog.text) < 20_000 and report.file.with_name("labels.jpg").exists()


def test_faulty_anchors_are_named(shapes, tmp_path):
    (tmp_path / "model.yaml").write_text("nc: 1\nanchors: [[8, eight]]\nbackbone: []\nhead: []\n")
    with pytest.raises(InputError, match="each side in anchors must be a number"):
        check.run(data=shapes, cfg=tmp_path / "model.yaml", project=tmp_path)
