import cv2
import numpy as np
import pytest
from dataset_builders import refusal, write

from yolov3 import read_dataset
from yolov3.data.formats.registry import WRITERS
from yolov3.data.formats.writing import LabelledImage
from yolov3.data.formats.yolo import format_rows
from yolov3.engine.detection.labelling import DATASET_FOLDER, REVIEW_FILE, ReviewRow
from yolov3.utils.boxes import xyxy_to_xywh
from yolov3.utils.plotting.drawing import class_colour, draw_detections

SIDE = 160
NAMES = ["ant", "bee", "wasp"]


def scenes(count=3):
    """Yield mottled RGB images with rows of x1, y1, x2, y2, confidence, class."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        image = cv2.resize(rng.integers(0, 256, (6, 6, 3), np.uint8), (SIDE, SIDE))
        corners = rng.uniform(0, 100, (3, 2))
        yield image, np.column_stack([corners, corners + rng.uniform(15, 60, (3, 2)), np.full(3, 0.9), range(3)])


def save(path, image):
    write(path, cv2.imencode(path.suffix, image[..., ::-1])[1].tobytes())


def save_labels(path, rows):
    write(path, format_rows(rows[:, 5], xyxy_to_xywh(rows[:, :4]) / SIDE))


@pytest.mark.parametrize("style", [{}, {"line_thickness": 4}, {"labels": False}])
@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_drawn_pictures_are_refused_wherever_they_are(tmp_path, suffix, style):
    for number, (image, rows) in enumerate(scenes()):
        save(tmp_path / f"mine/images/{number}{suffix}", draw_detections(image, rows, NAMES, **style))
        save_labels(tmp_path / f"mine/labels/{number}.txt", rows)
    data = write(tmp_path / "data.yaml", "train: mine/images\nnames: [ant, bee, wasp]")
    for message in (refusal(tmp_path / "mine"), refusal(data, skip_bad=True)):
        assert "painted in" in message and "--save-txt --nosave" in message


def test_drawn_pictures_beside_a_saved_dataset_are_not_background(tmp_path):
    for number, (image, rows) in enumerate(scenes()):
        save(tmp_path / f"{number}.jpg", draw_detections(image, rows, NAMES))
        save(tmp_path / f"dataset/images/{number}.png", image)
        save_labels(tmp_path / f"dataset/labels/{number}.txt", rows)
    assert "painted in" in refusal(tmp_path)
    assert len(read_dataset(tmp_path / "dataset")) == 3


@pytest.mark.parametrize("format_name", sorted(WRITERS))
def test_a_run_with_a_saved_dataset_is_refused_and_points_to_it(tmp_path, format_name):
    run = tmp_path / "exp"
    writer = WRITERS[format_name](run / DATASET_FOLDER, NAMES)
    for number, (image, rows) in enumerate(scenes()):
        save(run / f"{number}.jpg", draw_detections(image, rows, NAMES))
        save_labels(run / f"labels/{number}.txt", rows)
        save(writer.image_folder / f"{number}.png", image)
        writer.add(LabelledImage(f"{number}.png", SIDE, SIDE, rows[:, :4], rows[:, 5].astype(int)))
    writer.close()
    write(run / REVIEW_FILE, ",".join(ReviewRow._fields))
    for folder in (run, tmp_path):
        message = refusal(folder)
        assert str(run / "0.jpg") in message and f"--data {run / DATASET_FOLDER}" in message
    assert len(read_dataset(run / DATASET_FOLDER)) == 3


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize("coloured", ["object", "background"])
def test_an_object_or_a_background_may_have_its_classs_colour(tmp_path, suffix, coloured):
    for number, (image, rows) in enumerate(scenes()):
        left, top, right, bottom = rows[0, :4].round().astype(int)
        if coloured == "object":
            image[top:bottom, left:right] = class_colour(0)
        else:
            image[:] = class_colour(0)
            image[top + 2 : bottom - 2, left + 2 : right - 2] = 0
        save(tmp_path / f"{number}{suffix}", image)
        save_labels(tmp_path / f"labels/{number}.txt", rows[:1])
    assert len(read_dataset(tmp_path)) == 3
