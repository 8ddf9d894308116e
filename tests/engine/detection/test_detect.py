import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from colour_finder import (
    BLUE,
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

from yolov3 import InputError, detect
from yolov3.data.sources import frames as sources_frames
from yolov3.data.sources.find import find_sources
from yolov3.engine.detection.detector import Detector
from yolov3.engine.detection.outputs import Outputs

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
    Path("thresholds.json").write_text('{"red": 0.99}', encoding="utf-8-sig")
    assert names_found(conf_thres=Path("thresholds.json")) == ["blue"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"rde": 0.5}', "t.json: the model has no class 'rde'"),
        ('{"red": 95}', "from 0 to 1, not 95"),
        ('{"red": true}', "from 0 to 1, not True"),
        ("[0.5, 0.5, 0.5]", "should map class names"),
        ("red: 0.5", "not valid JSON"),
    ],
)
def test_a_faulty_file_of_thresholds_is_refused(text, message):
    Path("t.json").write_text(text)
    with pytest.raises(InputError, match=message):
        names_found(conf_thres="t.json")


def test_data_does_not_rename_a_checkpoints_classes(capsys):
    assert names_found(data="coco.yaml") == ["red", "blue"]
    assert "--data is not used" in capsys.readouterr().err


def test_multi_label_follows_the_checkpoint_unless_told():
    save_scene(Path("photos/a.png"), (1, 1, YELLOW))
    save_colour_finder(Path("multi.pt"), multi_label=True)
    assert names_found() == names_found(weights="multi.pt", multi_label=False) == ["red"]
    assert names_found(multi_label=True) == names_found(weights="multi.pt", agnostic_nms=True) == ["red", "green"]


def test_no_arguments_uses_the_newest_run_and_its_images(capsys):
    Path("best.pt").unlink()
    samples = [str(Path("photos/a.png").resolve()), str(Path("gone.png").resolve())]
    save_colour_finder(Path("runs/train/exp/weights/best.pt"), run={"samples": samples})
    assert files_in(detect.run().folder) == ["a.png"]
    printed = capsys.readouterr().out
    assert f"Using {Path('runs/train/exp/weights/best.pt')}" in printed and "validation images" in printed
    Path("photos/a.png").unlink()
    assert files_in(detect.run().folder) == ["bus.jpg", "zidane.jpg"]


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

    def slow_write(self, result):
        threading.Event().wait(0.005)
        leads.append(len(read) - result.frame.number)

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


@pytest.mark.slow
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


def test_a_number_is_a_name_first_when_it_is_text():
    save_colour_finder(Path("best.pt"), names=["2", "3", "4"])
    assert names_found(classes="2") == ["2"] and names_found(classes=2) == ["4"]
    detect.main("--source photos/a.png --classes 2 --save-json --name typed".split())
    assert [found["name"] for found in read_json(Path("runs/detect/typed"))[0]["detections"]] == ["2"]


@pytest.mark.parametrize("allocate", [torch.empty, np.empty])
def test_running_out_of_memory_is_a_message(allocate, monkeypatch, capsys):
    monkeypatch.setattr(Detector, "prepare", lambda *_: allocate(2**57))
    assert exit_status("--source", "photos") == 2
    assert "out of memory" in capsys.readouterr().err


def test_a_run_leaves_the_environment_as_it_was(monkeypatch):
    monkeypatch.delenv("OPENCV_FFMPEG_LOGLEVEL", raising=False)
    save_video(Path("clip.avi"), [scene()] * 2)
    before = dict(os.environ)
    detect.run(source="clip.avi")
    assert os.environ == before
