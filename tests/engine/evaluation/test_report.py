"""report.html, errors.csv and suspects.csv."""

import csv
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from colour_finder import BLUE, GREEN, RED, save_colour_finder
from PIL import Image
from scored_scenes import found, write_cells

from yolov3 import read_dataset, val
from yolov3.engine.evaluation.report.findings import gather_findings
from yolov3.engine.evaluation.report.page import Subject, write_page
from yolov3.engine.evaluation.report.pictures import Album
from yolov3.engine.evaluation.scoring import truths_of
from yolov3.utils.metrics.scores import score_detections

RIGHT = {f"right{n}": [(0, 0, RED, 0), (1, 1, GREEN, 1), (2, 2, BLUE, 2)] for n in range(12)}
FAULTY = {"swapped": [(1, 0, RED, 1)], "unlabelled": [(0, 1, GREEN, None)], "empty": [(2, 2, None, 0)]}
HOSTILE_NAMES = ["<script>alert(1)</script>", '"><img src=x onerror=a>', "=1+{{ 7*7 }}"]
HOSTILE_STEM = "&lt;' onload='a" if os.name == "nt" else "<svg onload=a>\"'&lt;"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.text += data


def read_rows(path):
    header, *rows = csv.reader(path.read_text(encoding="utf-8").splitlines())
    return ",".join(header), [[Path(image).stem, *rest] for image, *rest in rows]


def test_the_summary_blames_a_given_threshold_for_the_objects_that_it_drops(run):
    def summary(**options):
        page = (run({"val": RIGHT | FAULTY}, report=True, **options).folder / "report.html").read_text()
        return page.partition('<section id="summary">')[2].partition("</section>")[0]

    assert "Try a lower --conf-thres" in summary(conf_thres=0.6)  # blue has a confidence of 0.5
    assert "--conf-thres" not in summary()


def test_the_tables_name_each_error_and_suspect(run):
    folder = run({"val": RIGHT | FAULTY}, report=True).folder
    header, errors = read_rows(folder / "errors.csv")
    assert header == "image,kind,label,prediction,confidence,iou,x1,y1,x2,y2"
    assert sorted(errors) == [
        ["empty", "missed", "red", "", "", "", "80.0", "80.0", "112.0", "112.0"],
        ["swapped", "wrong class", "green", "red", "0.9820", "1.0000", "48.0", "16.0", "80.0", "48.0"],
        ["unlabelled", "background", "", "green", "0.8808", "", "16.0", "48.0", "48.0", "80.0"],
    ]
    header, suspects = read_rows(folder / "suspects.csv")
    assert header == "image,kind,score,label,suggestion,x1,y1,x2,y2"
    assert {(image, kind, label, suggestion) for image, kind, _, label, suggestion, *_ in suspects} == {
        ("empty", "spurious", "red", ""),
        ("swapped", "wrong class", "green", "red"),
        ("unlabelled", "missing", "", "green"),
    }
    scores = [float(row[2]) for row in suspects]
    assert scores == sorted(scores, reverse=True)


def test_suspects_do_not_depend_on_the_threshold_and_cover_the_training_split(run):
    usual, strict = (run({"val": RIGHT | FAULTY}, report=True, **more).folder for more in ({}, {"conf_thres": 0.95}))
    assert read_rows(usual / "suspects.csv") == read_rows(strict / "suspects.csv")
    folder = run({"train": RIGHT | FAULTY, "val": RIGHT}, report=True, task="train").folder
    assert read_rows(folder / "suspects.csv")[1][0][:2] == ["swapped", "wrong class"]


@pytest.mark.parametrize("count", [1, 2])
def test_a_class_that_a_dataset_does_not_label_is_no_error_and_no_suspect(tmp_path, count):
    reds = write_cells(tmp_path / "reds", {"val": {"a": [(0, 0, RED, 0), (1, 1, GREEN, None)]}}, ["red"])
    greens = write_cells(tmp_path / "greens", {"val": {"b": [(2, 0, RED, None), (1, 2, GREEN, 0)]}}, ["green"])
    weights = save_colour_finder(tmp_path / "best.pt")
    options = {"project": tmp_path, "noplots": True, "device": "cpu"}
    metrics = val.run(weights=weights, compare=weights, data=[reds, greens][:count], report=True, **options)
    assert (metrics.precision, metrics.comparison.ap.other) == pytest.approx((1, 1))
    assert read_rows(metrics.folder / "errors.csv")[1] == read_rows(metrics.folder / "suspects.csv")[1] == []


@pytest.mark.parametrize("images", [RIGHT, {"black": [(0, 0, None, 0)]}], ids=["no errors", "no detections"])
def test_a_report_with_little_to_say(run, images):
    text = Page((run({"val": images}, report=True).folder / "report.html").read_text(encoding="utf-8")).text
    assert "No object was given a wrong class" in text and not re.search(r"\b(nan|None)\b", text)


@pytest.fixture
def hostile_report(run):
    images = RIGHT | FAULTY | {HOSTILE_STEM: [(0, 0, BLUE, 0), (1, 1, RED, 2)]}
    return run({"val": images}, HOSTILE_NAMES, {"names": HOSTILE_NAMES}, report=True).folder / "report.html"


def assert_names_stay_text(html):
    page = Page(html)
    assert all(text in page.text for text in [*HOSTILE_NAMES, f"{HOSTILE_STEM}.png"])
    assert not page.tags & {"script", "img", "link"}
    assert not [name for name, _ in page.attributes if name.startswith("on") or name == "src"]
    assert all(value.startswith(("#", "data:image/jpeg")) for name, value in page.attributes if name == "href")


def test_names_stay_text_and_the_page_holds_no_path(hostile_report, tmp_path):
    html = hostile_report.read_text(encoding="utf-8")
    assert_names_stay_text(html)
    assert tmp_path.name not in html
    assert "'=1+{{ 7*7 }}" in hostile_report.with_name("suspects.csv").read_text()


@pytest.mark.slow
def test_names_stay_text_in_a_browser(hostile_report, tmp_path):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("needs Chromium on the PATH")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    command = [browser, *flags.split(), "--disable-component-update", f"--user-data-dir={tmp_path / 'profile'}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--no-sandbox")
    shown = subprocess.run([*command, "--dump-dom", hostile_report.as_uri()], capture_output=True, timeout=120)
    assert_names_stay_text(shown.stdout.decode())


def noise_dataset(root, image_count, side, labels, names):
    (root / "images").mkdir(parents=True), (root / "labels").mkdir()
    pixels = np.random.default_rng(0).integers(2, size=(side, side, 3), dtype=np.uint8) * 255
    Image.fromarray(pixels).save(root / "images/0.bmp")
    for index in range(image_count):
        shutil.copy(root / "images/0.bmp", root / f"images/{'&' * 200}{index}.bmp")
        np.savetxt(root / f"labels/{'&' * 200}{index}.txt", labels, ["%d"] + ["%.6f"] * 4)
    (root / "images/0.bmp").unlink()
    (root / "data.yaml").write_text(f"val: images\nnames: {names}\n")
    return read_dataset(root / "data.yaml", "val")


def test_a_crop_shows_its_box(tmp_path):
    dataset = noise_dataset(tmp_path, 1, 400, [[0, 0.5, 0.5, 0.1, 0.1]], ["a"])
    for box in ([180, 190, 220, 210], [0, 0, 3, 3], [0, 0, 400, 400], [390, 100, 400, 300]):
        picture = Album(dataset).crop(0, [box])
        x, y, width, height = picture.place(box)
        assert min(x, y) >= 0 and x + width <= picture.size[0] + 0.2 and y + height <= picture.size[1] + 0.2
        assert width / height == pytest.approx((box[2] - box[0]) / (box[3] - box[1]), rel=0.02)


@pytest.mark.slow
def test_the_page_stays_under_20_mb_on_crowded_noise_with_long_names(tmp_path):
    rng = np.random.default_rng(0)
    labels = np.column_stack([np.arange(600) % 250, rng.uniform(0.1, 0.9, (600, 2)), np.full((600, 2), 103 / 600)])
    names = [f"{index}{'&' * 300}" for index in range(250)]
    dataset = noise_dataset(tmp_path, 9, 600, labels, names)
    truths = truths_of(dataset)
    wrong = found(*np.column_stack([truths[0].boxes, np.full(600, 0.9), (truths[0].classes + 1) % 250]))
    metrics = score_detections(truths, [wrong] * 9, names)
    findings = gather_findings(dataset, metrics, [wrong] * 9, [wrong] * 9)
    write_page(tmp_path / "report.html", findings, Subject("best.pt", "noise", "val", 640, None))
    assert 5e6 < (tmp_path / "report.html").stat().st_size < 15e6
