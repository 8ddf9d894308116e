import csv
import sys
from pathlib import Path

import numpy as np
import pytest
from colour_finder import BLUE, GREEN, RED, YELLOW, files_in, save_colour_finder, save_scene, save_video, scene
from PIL import ExifTags, Image

from yolov3 import InputError, detect, read_dataset

FORMATS = ["yolo", "coco", "voc", "labelme"]
NAMES = ["no", "<a> & 'b'", "红细胞"]  # not sorted, and awkward in YAML and XML
# By stem: x1, y1, x2, y2 and class of each label.
EXPECTED = {
    "a_1": [(32, 0, 64, 32, 0), (96, 64, 128, 96, 2)],
    "b_1": [(0, 32, 32, 64, 0), (0, 32, 32, 64, 1)],
    "b_empty": [],
    "b_turned": [(64, 96, 96, 128, 1)],
    "b_clip_1": [(0, 0, 32, 32, 0)],
    "b_clip_2": [],
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_colour_finder(tmp_path / "best.pt", names=NAMES, multi_label=True)
    save_scene(Path("in/a/1.png"), (1, 0, RED), (3, 2, BLUE))
    save_scene(Path("in/b/1.png"), (0, 1, YELLOW))
    save_scene(Path("in/b/empty.png"))
    save_video(Path("in/b/clip.avi"), [scene((0, 0, RED)), scene()])
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    upright = Image.fromarray(scene((2, 3, GREEN), size=(96, 128)))
    upright.transpose(Image.Transpose.ROTATE_90).save("in/b/turned.jpg", exif=exif, quality=98)


def save_dataset(format_name, source="in/**/*", **options):
    return detect.run(source=source, save_dataset=format_name, nosave=True, amp="off", **options).folder / "dataset"


def labels_by_stem(dataset):
    labels = {}
    for index, path in enumerate(dataset.paths):
        rows = dataset.targets(index)
        centres, sizes = rows[:, 1:3], rows[:, 3:]
        corners = np.hstack([centres - sizes / 2, centres + sizes / 2]) * np.tile(dataset.sizes[index], 2)
        labels[Path(path).stem] = sorted(map(tuple, np.column_stack([corners.round(2), rows[:, 0]]).tolist()))
    return labels


def read_review(dataset):
    return list(csv.DictReader((dataset.parent / "review.csv").read_text(encoding="utf-8").splitlines()))


@pytest.mark.parametrize("format_name", FORMATS)
def test_a_dataset_reads_back_with_the_same_boxes_and_files(format_name):
    root = save_dataset(format_name)
    dataset = read_dataset(root)
    assert list(dataset.names) == NAMES and labels_by_stem(dataset) == EXPECTED
    (copy,) = root.rglob("b_turned.jpg")
    assert copy.read_bytes() == Path("in/b/turned.jpg").read_bytes()
    assert {(root.parent / row["image"]).resolve() for row in read_review(root)} == set(map(Path, dataset.paths))


@pytest.mark.parametrize("format_name", FORMATS)
def test_supervision_reads_the_same_boxes(format_name):
    reader = pytest.importorskip("supervision").DetectionDataset
    root = save_dataset(format_name)
    read, *paths = {
        "yolo": (reader.from_yolo, "images", "labels", "data.yaml"),
        "coco": (reader.from_coco, "images", "annotations/instances_train.json"),
        "voc": (reader.from_pascal_voc, "JPEGImages", "Annotations"),
        "labelme": (reader.from_labelme, "", ""),
    }[format_name]
    dataset = read(*(str(root / path) for path in paths))
    tolerance = 1 if format_name == "voc" else 0.01  # supervision counts VOC's corners from 1
    assert len(dataset) == len(EXPECTED)
    for path, _, found in dataset:
        classes = [NAMES.index(dataset.classes[index]) for index in found.class_id]
        rows = sorted(np.column_stack([found.xyxy, classes]).tolist())
        np.testing.assert_allclose(rows, EXPECTED[Path(path).stem], atol=tolerance)
        assert [row[-1] for row in rows] == [row[-1] for row in EXPECTED[Path(path).stem]]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse some of these names")
@pytest.mark.parametrize("format_name", FORMATS)
def test_every_image_keeps_its_labels_whatever_it_is_called(format_name):
    kept = ["12:00:00", "Cat", "cat", "a 1", "v1.2", "x.jpg", "train", "labels", "猫"]
    renamed = ["classes", "a\\b", " a", "a ", "#a", "a\nb", "\udcff", "x" * 251]
    for stem in kept + renamed:
        save_scene(Path("odd", f"{stem}.png"), (0, 0, RED))
    save_scene(Path("odd/cat.bmp"), (0, 0, RED))
    save_scene(Path("odd/.hidden.png"), (0, 0, RED))
    Path("odd/snapshot").write_bytes(Path("odd/cat.png").read_bytes())
    labels = labels_by_stem(read_dataset(save_dataset(format_name, ["odd", "odd/.hidden.png", "odd/snapshot"])))
    assert list(labels.values()) == [[(0, 0, 32, 32, 0)]] * len(files_in(Path("odd")))
    assert set(kept) <= set(labels)


def test_the_review_starts_with_the_least_certain_and_sees_near_misses():
    for name, colour in (("1-red", RED), ("2-none", (0, 0, 0)), ("3-green", GREEN), ("4-blue", BLUE)):
        save_scene(Path(f"plain/{name}.png"), (0, 0, colour))
    rows = read_review(save_dataset("yolo", "plain", conf=0.6))
    columns = [(Path(row["source"]).stem, float(row["uncertainty"]), row["detections"]) for row in rows]
    assert columns == [("4-blue", 0.5, "0"), ("3-green", 0.1192, "1"), ("1-red", 0.018, "1"), ("2-none", 0, "0")]
    assert [(row["lowest_confidence"], row["near_miss"]) for row in rows[:2]] == [("", "0.5"), ("0.8808", "")]


def test_corrected_labels_are_never_overwritten():
    label = save_dataset("yolo", exist_ok=True) / "labels/a_1.txt"
    label.write_text("corrected")
    with pytest.raises(InputError, match="may have been corrected"):
        save_dataset("yolo", exist_ok=True)
    assert label.read_text() == "corrected"


def test_a_run_that_read_nothing_leaves_no_dataset():
    Path("broken.jpg").write_text("not an image")
    with pytest.raises(InputError, match="is not an image"):
        save_dataset("coco", "broken.jpg")
    assert not list(Path("runs/detect").iterdir())
