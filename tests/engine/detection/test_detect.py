import csv
import os
import subprocess
import sys
import threading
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
from yolov3.data.sources import frames as sources_frames
from yolov3.data.sources.find import find_sources
from yolov3.engine.detection.detector import Detector
from yolov3.engine.detection.outputs import Outputs
from yolov3.utils.plotting.drawing import class_colour

ROOT = Path(__file__).parents[3]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_colour_finder(tmp_path / "best.pt")
    save_scene(tmp_path / "photos/a.png", (1, 0, RED), (3, 2, BLUE))
    save_scene(tmp_path / "photos/empty.png")


def names_found(**options):
    folder = detect.run(**{"source": "photos/a.png", "save_json": True} | options).folder
    return [found["name"] for found in read_json(folder)[0]["detections"]]


def exit_status(*argv):
    with pytest.raises(SystemExit) as caught:
        detect.main(argv)
    return caught.value.code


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


def test_flags_that_choose_detections():
    assert names_found() == names_found(half=True) == names_found(batch_size=3) == ["red", "blue"]
    assert names_found(conf_thres=0.6) == names_found(max_det=1) == names_found(classes=0) == ["red"]
    assert names_found(classes="blue") == ["blue"]
    assert names_found(imgsz=512).count("red") == 4
    assert names_found(imgsz=[96, 512]) == ["red", "blue"]
    assert names_found(weights=["best.pt", "best.pt"], iou_thres=1).count("red") == 2
    assert names_found(augment=True, iou_thres=1).count("red") > 1
    save_colour_finder(Path("tuned.pt"), thresholds=[0.99, 0.1, 0.1])
    assert names_found(weights="tuned.pt", conf_thres="auto") == ["blue"]


def test_data_does_not_rename_a_checkpoints_classes(capsys):
    assert names_found(data="coco.yaml") == ["red", "blue"]
    assert "--data is not used" in capsys.readouterr().err


def test_multi_label_follows_the_checkpoint_unless_told():
    save_scene(Path("photos/a.png"), (1, 1, YELLOW))
    save_colour_finder(Path("multi.pt"), multi_label=True)
    assert names_found() == names_found(weights="multi.pt", multi_label=False) == ["red"]
    assert names_found(multi_label=True) == names_found(weights="multi.pt", agnostic_nms=True) == ["red", "green"]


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


def test_no_arguments_uses_the_newest_run_and_its_images(capsys):
    Path("best.pt").unlink()
    samples = [str(Path("photos/a.png").resolve()), str(Path("gone.png").resolve())]
    save_colour_finder(Path("runs/train/exp/weights/best.pt"), run={"samples": samples})
    assert files_in(detect.run().folder) == ["a.png"]
    assert "the newest run's" in (printed := capsys.readouterr().out) and "validation images" in printed
    Path("photos/a.png").unlink()
    assert files_in(detect.run().folder) == ["bus.jpg", "zidane.jpg"]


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


def test_unreadable_files_are_reported_and_the_rest_done(capsys):
    Path("photos/0.jpg").write_text("not an image")
    Path("photos/1.mp4").write_text("not a video")
    assert exit_status("--source", "photos") == 2
    errors = capsys.readouterr().err
    assert "0.jpg: is not an image" in errors and "1.mp4: is damaged" in errors and "2 of 4 sources" in errors
    assert files_in(Path("runs/detect/exp")) == ["a.png", "empty.png"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--source absent.jpg", "no such file"),
        ("--source best.pt", "is not an image"),
        ("--weights absent.pt", "no such weights"),
        ("--classes 7", "from 0 to 2"),
        ("--conf auto", "threshold for each class"),
        ("--conf high", "auto"),
        ("--img 1 2 3", "a height and a width"),
        ("--save-conf", "--save-txt"),
        ("--half --amp bf16", "contradict"),
        ("--source photos --vid-stride 2", "has none"),
        ("--update", "not carried over"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_run(flags, message, capsys):
    assert exit_status(*flags.split()) == 2
    assert message in capsys.readouterr().err
    assert not list(Path().glob("runs/detect/*"))


@pytest.mark.parametrize(("stride", "numbers"), [(1, list(range(1, 11))), (2, [1, 3, 5, 7, 9])])
def test_a_video_keeps_its_duration(stride, numbers):
    save_video(Path("clip.avi"), [scene((index % 4, 0, RED)) for index in range(10)])
    folder = detect.run(source="clip.avi", vid_stride=stride, save_txt=True, save_json=True, batch_size=4).folder
    assert read_video(folder / "clip.mp4") == (10 // stride, 12.5 / stride)
    assert files_in(folder / "labels") == sorted(f"clip_{number}.txt" for number in numbers)
    seen = [(entry["frame"], entry["seconds"], entry["detections"][0]["box"][0]) for entry in read_json(folder)]
    assert seen == [(number, pytest.approx((number - 1) / 12.5), (number - 1) % 4 * 32) for number in numbers]


def test_a_truncated_video_is_done_as_far_as_it_goes():
    path = save_video(Path("clip.avi"), [scene((0, 0, RED))] * 60)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=r"truncated .* of 60"):
        detect.run(source=path)
    assert 10 < read_video("runs/detect/exp/clip.mp4")[0] < 40


def test_ctrl_c_leaves_a_playable_video_and_whole_tables(monkeypatch):
    save_video(Path("clip.avi"), [scene((0, 0, RED))] * 30)
    calls, detect_batch = iter(range(100)), Detector.__call__

    def interrupted(self, images):
        if next(calls) == 3:
            raise KeyboardInterrupt
        return detect_batch(self, images)

    monkeypatch.setattr(Detector, "__call__", interrupted)
    threads = threading.enumerate()
    assert exit_status("--source", "clip.avi", "--save-json", "--batch-size", "2") == 130
    assert read_video("runs/detect/exp/clip.mp4")[0] == len(read_json(Path("runs/detect/exp"))) == 6
    assert not [thread for thread in threading.enumerate() if thread not in threads and not thread.daemon]


def test_reading_waits_for_a_slow_disk(monkeypatch):
    save_video(Path("clip.avi"), [scene()] * 60)
    read, leads, prepare = [], [], Detector.prepare

    def slow_write(self, finding):
        threading.Event().wait(0.005)
        leads.append(len(read) - finding.frame.number)

    monkeypatch.setattr(Detector, "prepare", lambda self, image: read.append(1) or prepare(self, image))
    monkeypatch.setattr(Outputs, "add", slow_write)
    detect.run(source="clip.avi", batch_size=1)
    assert len(leads) == 60 and 1 <= max(leads) <= 6


def test_large_frames_come_in_smaller_batches(monkeypatch):
    monkeypatch.setattr(sources_frames, "MAX_BATCH_BYTES", 2 * scene().nbytes)
    for number in range(3):
        save_scene(Path(f"photos/{number}.png"))
    save_video(Path("clip.avi"), [scene()] * 5)
    batches = sources_frames.file_batches(find_sources(["photos", "clip.avi"]), 8, 1, pytest.fail)
    assert [len(batch) for batch in batches] == [1, 2, 2, 2, 2, 1]


def test_a_failed_write_ends_the_run(capsys):
    Path("runs/detect/exp/a.png").mkdir(parents=True)
    assert exit_status("--source", "photos", "--exist-ok") == 1
    assert "a.png" in capsys.readouterr().err


def test_tracking_gives_each_object_one_id():
    pytest.importorskip("lap")
    first, second = (0, 0, YELLOW), (3, 2, RED)
    frames = [[first], [first, second], [first, second], [second], [first, second]]
    for name in ("one.avi", "two.avi"):
        save_video(Path(name), [scene(*spots) for spots in frames])
    folder = detect.run(source="*.avi", track=True, multi_label=True, save_json=True, save_txt=True).folder
    ids = [sorted((found["box"][0], found["track_id"]) for found in each["detections"]) for each in read_json(folder)]
    both = [(0, 1), (0, 1), (96, 2)]
    assert ids == [[(0, 1), (0, 1)], [(0, 1), (0, 1), (96, None)], both, [(96, 2)], both] * 2
    assert np.loadtxt(folder / "labels/one_4.txt")[5] == 2


def test_help_imports_no_torch_and_a_run_nothing_heavy():
    script = """
import contextlib, os, sys
from yolov3 import detect
with contextlib.suppress(SystemExit):
    detect.main(["--help"])
assert "torch" not in sys.modules
detect.main([])
print("loaded:", sorted({"torchvision", "torch._dynamo", "matplotlib", "ultralytics"} & set(sys.modules)))
"""
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert "--save-crop" in done.stdout and done.stdout.endswith("loaded: []\n"), done.stderr
