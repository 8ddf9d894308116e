import os
import threading
import time

import numpy as np
import pytest
from dataset_builders import (
    OBJECTS,
    ROWS,
    YAML,
    contents,
    labelled,
    labelme_document,
    picture,
    refusal,
    write,
    write_json,
    yolo_dataset,
)

from yolov3 import read_dataset
from yolov3.data.files import scan_cache
from yolov3.data.files.bulk import map_files
from yolov3.data.formats import yolo
from yolov3.data.reading import drawn_pictures, label_checks


@pytest.fixture
def data(tmp_path, monkeypatch):
    """A dataset that has been read once, into an empty cache."""
    monkeypatch.setenv("YOLOV3_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(scan_cache, "SETTLING_SECONDS", 0)
    data = yolo_dataset(tmp_path / "set")
    read_dataset(data)
    time.sleep(0.02)  # past one tick of the file system's clock
    return data


def test_a_second_start_opens_no_image_or_label(data, monkeypatch):
    monkeypatch.delattr(yolo, "read_text")
    monkeypatch.delattr(label_checks, "image_size")
    monkeypatch.delattr(drawn_pictures, "read_image")
    assert contents(data) == {"a.jpg": OBJECTS}


def test_a_second_start_opens_no_labelme_file(data, tmp_path, monkeypatch):
    for number in range(20):
        picture(tmp_path / f"shapes/images/{number}.jpg")
        write_json(tmp_path / f"shapes/annotations/coco_{number}.json", labelme_document(imagePath=f"{number}.jpg"))
    expected = {f"{number}.jpg": OBJECTS for number in range(20)}
    assert contents(tmp_path / "shapes") == expected
    for opener in ("labelme.read_json", "labelme.read_start", "coco.read_start"):
        monkeypatch.delattr(f"yolov3.data.formats.{opener}")
    assert contents(tmp_path / "shapes") == expected


def test_an_edit_that_keeps_size_and_mtime_is_noticed(data):
    file = data.parent / "labels/train/a.txt"
    before = file.stat()
    write(file, "2" + ROWS[1:])
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert read_dataset(data)[0].classes == [[2], [1]]


def test_new_replaced_and_removed_files_are_noticed(data):
    labelled(data.parent, "b.jpg")
    picture(data.parent / "images/train/a.jpg", (32, 16))
    assert read_dataset(data).sizes.tolist() == [[32, 16], [80, 40]]
    (data.parent / "labels/train/a.txt").unlink()
    assert contents(data) == {"a.jpg": [], "b.jpg": OBJECTS}


def test_problems_come_back_from_the_cache(data):
    write(data, YAML.replace(", bee, stag beetle", ""))
    labelled(data.parent, "b.jpg", "0 0.5")
    assert refusal(data) == refusal(data)
    assert "a.txt:2: class 1" in refusal(data) and "b.txt:1" in refusal(data)


def test_entries_hold_no_pickles_and_damaged_ones_are_replaced(data, tmp_path):
    entries = list((tmp_path / "cache").rglob("*.npz"))
    assert len(entries) == 3
    for entry in entries:
        with np.load(entry, allow_pickle=False) as stored:
            assert all(stored[key].dtype != object for key in stored)
        write(entry, entry.read_bytes()[:200])
    assert contents(data) == {"a.jpg": OBJECTS}
    assert all(entry.stat().st_size > 200 for entry in entries)


def test_an_unusable_cache_folder_does_no_harm(data, monkeypatch):
    monkeypatch.setenv("YOLOV3_CACHE", str(data / "below a file"))
    assert contents(data) == {"a.jpg": OBJECTS}


def test_files_still_being_written_are_not_cached(tmp_path, monkeypatch):
    monkeypatch.setenv("YOLOV3_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(scan_cache, "SETTLING_SECONDS", 600)
    read_dataset(yolo_dataset(tmp_path / "set"))
    assert not (tmp_path / "cache").exists()


def test_slow_storage_is_read_by_threads_in_order():
    def read(name):
        time.sleep(0.001)
        return name, threading.get_ident()

    files = [str(number) for number in range(400)]
    names, threads = zip(*map_files(read, files, "reading"), strict=True)
    assert list(names) == files and len(set(threads)) > 2
