import csv
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from colour_finder import (
    BLUE,
    CONFIDENCES,
    GREEN,
    RED,
    YELLOW,
    files_in,
    read_json,
    read_video,
    save_colour_finder,
    save_scene,
    save_video,
    scene,
)
from PIL import Image

from yolov3 import InputError, detect
from yolov3.utils.plotting.drawing import class_colour


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_colour_finder(tmp_path / "best.pt")
    save_scene(tmp_path / "photos/a.png", (1, 0, RED), (3, 2, BLUE))
    save_scene(tmp_path / "photos/empty.png")


def test_a_folder_with_every_output():
    detect.main("--source photos --amp off --save-txt --save-conf --save-crop --save-json --save-csv".split())
    folder = Path("runs/detect/exp")
    expected = "a.png crops/blue/a_2.jpg crops/red/a_1.jpg detections.csv detections.json empty.png labels/a.txt"
    assert files_in(folder) == expected.split()
    rows = [[0, 0.375, 1 / 6, 0.25, 1 / 3, CONFIDENCES[0]], [2, 0.875, 5 / 6, 0.25, 1 / 3, 0.5]]
    np.testing.assert_allclose(np.loadtxt(folder / "labels/a.txt"), rows, atol=1e-5)
    first, empty = read_json(folder)
    assert first["detections"][0] == {"class": 0, "name": "red", "confidence": 0.98201, "box": [32, 0, 64, 32]}
    assert empty == {"source": os.path.join("photos", "empty.png"), "width": 128, "height": 96, "detections": []}
    table = list(csv.DictReader((folder / "detections.csv").read_text().splitlines()))
    assert [(row["name"], float(row["x1"]), float(row["y2"])) for row in table] == [("red", 32, 32), ("blue", 96, 96)]
    assert Image.open(folder / "a.png").getpixel((48, 31)) == class_colour(0)
    red, green, blue = Image.open(folder / "crops/red/a_1.jpg").getpixel((21, 16))
    assert red > 230 and green < 25 and blue < 25


def test_flags_that_change_the_picture():
    def drawn_pixels(**options):
        picture = np.array(Image.open(detect.run(source="photos/a.png", classes=0, **options).folder / "a.png"))
        return (picture != np.array(Image.open("photos/a.png"))).any(2).sum()

    assert drawn_pixels(hide_labels=True, line_thickness=1) == 32**2 - 30**2
    assert 32**2 - 26**2 == drawn_pixels(hide_labels=True) < drawn_pixels(hide_conf=True) < drawn_pixels()
    assert files_in(detect.run(source="photos", nosave=True, save_txt=True).folder) == ["labels/a.txt"]


def test_visualize_saves_each_layer():
    folder = detect.run(source="photos/a.png", visualize=True, amp="off").folder
    assert len(list(folder.glob("a/*_features.png"))) == 6
    np.testing.assert_allclose(np.load(folder / "a/stage5_MaxPool2d_features.npy")[0, 0], [0, 1, 0, 0], atol=1e-5)


def test_outputs_of_one_name_are_kept_apart():
    for name in ("a/1.png", "b/1.png", "b/1.bmp", "b/clip_1.png"):
        save_scene(Path("in", name), (0, 0, RED))
    save_video(Path("in/b/clip.avi"), [scene((0, 0, RED))])
    folder = detect.run(source="in/**/*", save_txt=True).folder
    assert files_in(folder / "labels") == ["a/1.txt", "b/1-png.txt", "b/1.txt", "b/clip-avi_1.txt", "b/clip_1.txt"]
    assert files_in(folder / "b") == ["1-png.png", "1.bmp", "clip-avi.mp4", "clip_1.png"]


def test_a_second_run_into_one_folder_replaces_the_rows():
    for threshold, rows in ((0.25, 2), (0.25, 2), (0.6, 1), (0.99, 0)):
        folder = detect.run(source="photos", save_txt=True, exist_ok=True, conf_thres=threshold).folder
        assert len((folder / "labels/a.txt").read_text().splitlines()) == rows


def test_a_source_is_never_overwritten():
    Path("link").symlink_to("photos")
    before = Path("photos/a.png").read_bytes()
    with pytest.raises(InputError, match="is a source"):
        detect.run(source="link", project=".", name="photos", exist_ok=True, save_json=True)
    assert Path("photos/a.png").read_bytes() == before and files_in(Path("photos")) == ["a.png", "empty.png"]


def test_class_names_stay_names():
    save_colour_finder(Path("best.pt"), names=["../a/b", "红细胞", "=1+1"])
    save_scene(Path("photos/a.png"), (0, 0, RED), (1, 1, GREEN), (2, 2, BLUE))
    folder = detect.run(source="photos/a.png", save_crop=True, save_csv=True, save_json=True).folder
    assert files_in(folder / "crops") == ["=1+1/a_3.jpg", "_._a_b/a_1.jpg", "红细胞/a_2.jpg"]
    table = csv.DictReader((folder / "detections.csv").read_text(encoding="utf-8").splitlines())
    assert [row["name"] for row in table] == ["../a/b", "红细胞", "'=1+1"]
    assert [found["name"] for found in read_json(folder)[0]["detections"]] == ["../a/b", "红细胞", "=1+1"]


@pytest.mark.parametrize(("stride", "numbers"), [(1, list(range(1, 11))), (2, [1, 3, 5, 7, 9])])
def test_a_video_keeps_its_duration(stride, numbers):
    save_video(Path("clip.avi"), [scene((index % 4, 0, RED)) for index in range(10)])
    folder = detect.run(source="clip.avi", vid_stride=stride, save_txt=True, save_json=True, batch_size=4).folder
    assert read_video(folder / "clip.mp4") == (10 // stride, 12.5 / stride)
    assert files_in(folder / "labels") == sorted(f"clip_{number}.txt" for number in numbers)
    seen = [(entry["frame"], entry["seconds"], entry["detections"][0]["box"][0]) for entry in read_json(folder)]
    assert seen == [(number, pytest.approx((number - 1) / 12.5), (number - 1) % 4 * 32) for number in numbers]


def test_tracking_gives_each_object_one_id(caplog):
    pytest.importorskip("lap")
    first, second = (0, 0, YELLOW), (3, 2, RED)
    frames = [[first], [first, second], [first, second], [second], [first, second]]
    for name in ("one.avi", "two.avi"):
        save_video(Path(name), [scene(*spots) for spots in frames])
    run = detect.run(source="*.avi", track=True, multi_label=True, save_json=True, save_txt=True)
    folder = run.folder
    assert run.objects == {"red": 4, "green": 2} and "tracked in two.avi: 2 red, 1 green" in caplog.text
    ids = [sorted((found["box"][0], found["track_id"]) for found in each["detections"]) for each in read_json(folder)]
    both = [(0, 1), (0, 1), (96, 2)]
    assert ids == [[(0, 1), (0, 1)], [(0, 1), (0, 1), (96, None)], both, [(96, 2)], both] * 2
    assert np.loadtxt(folder / "labels/one_4.txt")[5] == 2


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse some of these names")
def test_a_label_file_has_its_images_stem_whatever_that_is():
    stems = ["12:00:00", "what?", 'a"b', "a\\b", "con", " lead", "trail.", "x" * 251, "\udcff", "Cat", "cat"]
    for stem in stems:
        save_scene(Path("odd", f"{stem}.png"), (0, 0, RED))
    folder = detect.run(source="odd", save_txt=True, save_crop=True, save_json=True).folder
    assert files_in(folder / "labels") == sorted(f"{stem}.txt" for stem in stems)
    assert sorted(path.name for path in folder.glob("*.png")) == files_in(Path("odd"))
    assert len(files_in(folder / "crops")) == len(stems)


def test_a_result_cut_by_max_det_is_reported(caplog):
    run = detect.run(source="photos", max_det=1, save_json=True)
    assert run.truncated == 1 and [entry.get("truncated") for entry in read_json(run.folder)] == [True, None]
    assert "--max-det 1 cut the detections of 1 of 2 images" in caplog.text
    caplog.clear()
    assert detect.run(source="photos", max_det=2).truncated == 0 and "max-det" not in caplog.text
