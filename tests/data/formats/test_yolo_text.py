import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from dataset_builders import OBJECTS, ROWS, YAML, contents, labelled, picture, refusal, write, yolo_dataset

from yolov3 import InputError, read_dataset
from yolov3.data.formats.yolo import format_rows
from yolov3.data.reading.read import read_training_splits

BOX = "0.25 0.5 0.25 0.5"
SECOND = "1 0.75 0.25 0.125 0.25"


@pytest.mark.parametrize(
    "rows",
    [
        ROWS.replace("\n", "\r"),
        "\ufeff" + ROWS.replace("\n1", "\r\n\ufeff1"),
        ROWS.replace(" ", ", "),
        ROWS.replace(" ", ",").replace("\n", ",,\n"),
        ROWS.replace(" ", ";").replace(".", ","),
        ROWS.replace(" ", "\t").replace(".", ","),
        ROWS.replace(" ", "\xa0"),
        f"# made by hand\n  0 {BOX}  # the left one\n\n{SECOND}",
        "0.000e+00 2.5e-1 .5 +0.25 0.500000\n" + SECOND,
        '"ant",0.25,0.5,0.25,0.5\nbee 0,75 0,25 0,125 0,25 0,9',
        f"0 0.125 0.25 0.375 0.25 0.2 0.75\n{SECOND} 1",
        f"0 0.125,0.25 0.375,0.25 0.375,0.75 0.125,0.75\n{SECOND}",
        f"0 {BOX} 7\n{SECOND} -1",
        f"0 {BOX} 0.9 1\n{SECOND} 0.4 2",
        f"0 0,125 0,25 0,375 0,25 0,2 0,75\n{SECOND}",
        f"0 {BOX}\n2 0.5 0.5 0 0.1\n{SECOND}\n0 0.250 0.50 0.25 0.5\n2 1.05 0.5 0.05 0.1",
    ],
)
def test_ordinary_variations_read_as_the_clean_file(tmp_path, rows):
    assert contents(yolo_dataset(tmp_path, rows)) == {"a.jpg": OBJECTS}


@pytest.mark.parametrize(
    ("row", "mention"),
    [
        (f"3 {BOX}", "class 3 is out of range"),
        (f"-1 {BOX}", "class -1 is out of range"),
        (f"0.5 {BOX}", "class 0.5 is not a whole number"),
        (f"bees {BOX}", "Did you mean 'bee'"),
        (f"0_1 {BOX}", "'0_1' is not in names"),
        ("class x y w h", "'x' is not a number"),
        ("0 0.5 0.5 0.2", "3 numbers"),
        ("0 0.1 0.1 0.2 0.2 0.3 0.3 0.4", "7 numbers"),
        ("0,0.5,,0.2,0.2,0.9", "(empty)"),
        (f"0 {BOX} 1.57", "sixth column is 1.57"),
        ("0 0.5 0.5 inf 0.2", "not a finite number"),
        ("0 0.1 0.1 0.2 nan 0.3 0.3", "not a finite number"),
        ("0 0.5 0.5 -0.2 0.2", "negative width"),
        ("0 0.5 0.5 20% 0.2", "'20%' is not a number"),
        ("0 40 20 16 8", "40 20 16 8 looks like pixels"),
        ("0 1.0 0.5 0.22 0.2", "more than 10% outside"),
    ],
)
def test_a_wrong_row_is_named_with_its_line(tmp_path, row, mention):
    message = refusal(yolo_dataset(tmp_path, f"{ROWS}\n{row}\n"))
    assert "a.txt:4: " in message
    assert mention in message


def test_overshoot_of_exactly_a_tenth_is_clipped(tmp_path):
    assert contents(yolo_dataset(tmp_path, "0 1.0 0.0 0.2 0.2")) == {"a.jpg": [((0.95, 0.05, 0.1, 0.1), [0])]}


def test_names_with_spaces_and_digits(tmp_path):
    yaml = "train: images/train\nnames: [limit, limit 30, 50 zone, 007]"
    rows = "".join(f"{name} {BOX}\n" for name in ["limit 30", "50 zone", "007"])
    assert contents(yolo_dataset(tmp_path, rows, yaml)) == {"a.jpg": [(OBJECTS[0][0], [1, 2, 3])]}


def test_keypoints_are_not_taken_for_a_polygon(tmp_path):
    data = yolo_dataset(tmp_path, f"0 {BOX} 0.1 0.1 0.9 0.9", YAML + "kpt_shape: [2, 2]")
    assert contents(data) == {"a.jpg": OBJECTS[:1]}


@pytest.mark.parametrize("points", ["0.2 0.4 0.3 0.6", "0.3 0.6 0 0", "0.2 0.4 1 0.3 0.6 1", "0.2 0.4 2"])
def test_keypoints_without_kpt_shape_are_refused(tmp_path, points):
    message = refusal(yolo_dataset(tmp_path, f"\n0 0.25 0.5 0.15 0.5 {points}"))
    assert "a.txt:2: " in message and "kpt_shape" in message


def test_polygons_that_could_pass_for_keypoints(tmp_path):
    triangle, square = "0 0.4 0.4 0.6 0.4 0.5 0.6\n", "0 0.4 0.4 0.6 0.4 0.6 0.6 0.4 0.6\n"
    for rows, more in [(square, ""), (triangle + square, ""), (triangle, "kpt_shape: []")]:
        assert contents(yolo_dataset(tmp_path, rows, YAML + more)) == {"a.jpg": [((0.5, 0.5, 0.2, 0.2), [0])]}


def test_a_sixth_column_that_repeats_is_no_track_id(tmp_path):
    assert "a.txt:2: the sixth column is 90 for two" in refusal(yolo_dataset(tmp_path, f"0 {BOX} 90\n{SECOND} 90"))


def with_sixth_column(root, values):
    for number, value in enumerate(values):
        labelled(root, f"{number:02}.jpg", f"0 {BOX} {value}", seed=number)
    return root


def test_whole_angles_are_no_track_ids(tmp_path):
    angles = np.random.default_rng(0).integers(2, 180, 12)
    assert "00.txt: the sixth column looks like angles" in refusal(with_sixth_column(tmp_path, angles))


@pytest.mark.parametrize("ids", [[90] * 6 + [45] * 6, range(5, 125, 10), [2, 7, 3] * 4, [900, 400, 700] * 4])
def test_track_ids_are_no_angles(tmp_path, ids):
    assert len(read_dataset(with_sixth_column(tmp_path, ids))) == 12


def test_blank_lines_and_comments_do_not_count_as_rows(tmp_path, monkeypatch):
    monkeypatch.setattr("yolov3.data.formats.yolo.MAX_LABELS_PER_IMAGE", 2)
    assert contents(yolo_dataset(tmp_path, f"# two\n{ROWS}\n\n")) == {"a.jpg": OBJECTS}


def test_parents_add_every_ancestor_once(tmp_path):
    yaml = "train: images/train\nnames: [insect, bee, flier, animal]\nparents: {bee: [insect, flier], insect: animal}"
    found = contents(yolo_dataset(tmp_path, f"{ROWS}3 {BOX}", yaml))
    assert [classes for _, classes in found["a.jpg"]] == [[0, 3], [0, 1, 2, 3]]


def test_one_report_covers_both_splits_and_counts_the_rest(tmp_path):
    data = yolo_dataset(tmp_path, "0 40 20 16 8\n" * 15)
    labelled(tmp_path, "v.jpg", f"9 {BOX}\n" * 15, "val")
    with pytest.raises(InputError) as caught:
        read_training_splits(data)
    message = str(caught.value)
    assert (message.count("a.txt:"), message.count("v.txt:")) == (15, 5)
    assert "30 problems" in message and "10 more" in message and "--skip-bad" in message


def test_skip_bad_leaves_out_whole_images(tmp_path):
    data = yolo_dataset(tmp_path, f"{ROWS}7 {BOX}")
    labelled(tmp_path, "b.jpg")
    cut = labelled(tmp_path, "c.jpg")
    write(cut, cut.read_bytes()[:900])
    labelled(tmp_path, "d.jpg", ROWS.encode("utf-16-le"))
    message = refusal(data)
    assert all(name in message for name in ("a.txt:3", "c.jpg", "d.txt"))
    assert contents(data, skip_bad=True) == {"b.jpg": OBJECTS}


def test_skip_bad_does_not_leave_an_empty_split(tmp_path):
    assert "a.txt:1" in refusal(yolo_dataset(tmp_path, f"7 {BOX}"), skip_bad=True)


def test_repairs_are_counted_in_one_line(tmp_path, caplog):
    data = yolo_dataset(tmp_path, f"{ROWS}0 {BOX} 0.5\n1 0.5 0.5 0 0\n1 0.1 0.1 0 0.1\n2 1 1 0.1 0.1")
    picture(tmp_path / "images/train/empty.jpg")
    write(tmp_path / "labels/train/gone.txt", ROWS)
    with caplog.at_level("INFO", "yolov3"):
        read_dataset(data)
    (line,) = caplog.messages
    assert line.startswith("train: 2 images, 3 objects, 3 classes")
    for count in ("background: 1", "no image: 1", "confidences ignored: 1", "clipped to the image: 1"):
        assert count in line
    assert "zero-size boxes dropped: 2" in line and "repeated rows dropped: 1" in line


def test_too_many_rows_are_refused(tmp_path):
    assert "limit of 100,000" in refusal(yolo_dataset(tmp_path, f"0 {BOX}\n" * 100_001))


def test_reading_does_not_import_torch(tmp_path):
    code = "import sys, yolov3; print(len(yolov3.read_dataset(sys.argv[1])), 'torch' in sys.modules)"
    command = [sys.executable, "-c", code, yolo_dataset(tmp_path)]
    output = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True, check=True).stdout
    assert output.split()[-2:] == ["1", "False"]


def test_written_rows():
    boxes = np.array([box for box, _ in OBJECTS], np.float32)
    assert format_rows([0], boxes[:1]) == "0 0.250000 0.500000 0.250000 0.500000\n"
    text = format_rows(np.array([0.0, 1.0]), boxes, np.array([0.9, 0.5]), np.array([7, -1]))
    assert text.splitlines()[1] == "1 0.750000 0.250000 0.125000 0.250000 0.500000 -1"
    assert format_rows([], boxes[:0], np.zeros(0)) == ""
