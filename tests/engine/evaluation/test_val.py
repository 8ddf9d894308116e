"""val.py on the colour finder, whose detections are known."""

import json

import numpy as np
import pytest
from colour_finder import BLUE, CONFIDENCES, GREEN, RED, YELLOW, files_in, save_colour_finder
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from yolov3 import InputError

RIGHT = {"1": [(0, 0, RED, 0), (2, 1, GREEN, 1)], "2": [(1, 2, BLUE, 2), (0, 1, RED, 0)]}
ONE_RED_MISSED = {"3": [(0, 0, RED, 0), (2, 2, None, 0)]}


def test_each_task_scores_its_own_split(run):
    splits = {"train": ONE_RED_MISSED, "val": RIGHT, "test": {"4": [(1, 1, RED, 1)]}}
    assert run(splits).ap == pytest.approx(1)
    assert run(splits, task="train").ap == pytest.approx(51 / 101)
    assert run(splits, task="test").ap == 0
    speed = run(splits, task="speed", noplots=False)
    assert (speed.images, speed.confidence, files_in(speed.folder)) == (2, 0.25, ["metrics.json"])


def test_augment_adds_the_boxes_of_the_other_views(run):
    def widths(**options):
        folder = run({"val": RIGHT}, save_json=True, iou_thres=1, **options).folder
        return {round(result["bbox"][2]) for result in json.loads((folder / "best_predictions.json").read_text())}

    assert widths() == {32}
    assert max(widths(augment=True)) > 32  # a cell of a reduced view covers more of the image


def test_the_files_agree_with_each_other_and_with_pycocotools(run):
    images = RIGHT | ONE_RED_MISSED | {"4": [(1, 1, GREEN, 2), (0, 2, RED, None)]}
    metrics = run({"val": images}, save_json=True, save_txt=True, save_conf=True)
    assert json.loads((metrics.folder / "metrics.json").read_text())["ap"] == metrics.ap

    labels = [
        {"image_id": int(stem), "category_id": label, "bbox": [32 * column + 16, 32 * row + 16, 32, 32]}
        for stem, cells in images.items()
        for column, row, _, label in cells
        if label is not None
    ]
    referee = COCO()
    referee.dataset = {
        "info": {},
        "images": [{"id": int(stem)} for stem in images],
        "categories": [{"id": index} for index in range(3)],
        "annotations": [label | {"id": n, "area": 1024, "iscrowd": 0} for n, label in enumerate(labels, 1)],
    }
    referee.createIndex()
    evaluation = COCOeval(referee, referee.loadRes(str(metrics.folder / "best_predictions.json")), "bbox")
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    assert 0 < metrics.ap < 1 and metrics.ap == pytest.approx(evaluation.stats[0])
    (path,) = (path for path in metrics.detections if path.endswith("3.png"))
    assert metrics.detections[path].tolist() == [pytest.approx([16, 16, 48, 48, CONFIDENCES[0], 0])]
    expected = [0, 0.25, 0.25, 0.25, 0.25, CONFIDENCES[0]]
    assert np.loadtxt(metrics.folder / "labels/3.txt").tolist() == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow
def test_the_plots_take_any_names(run):
    names = ["$x^$", "<b>", "a" * 300]
    metrics = run({"val": RIGHT}, names, {"names": names}, noplots=False)
    plots = {"confusion_matrix.png", "PR_curve.png", "F1_curve.png", "val_batch0_pred.jpg"}
    assert plots < {file.name for file in metrics.folder.iterdir()}


def test_classes_are_matched_by_name(run, caplog):
    digits = {"names": ["0", "1", "2"]}
    reordered = {"1": [(0, 0, RED, 2), (2, 1, GREEN, 0), (1, 2, BLUE, 1)]}
    assert run({"val": reordered}, ["1", "2", "0"], digits).ap == pytest.approx(1)

    assert [score.objects for score in run({"val": RIGHT}, ["red", "forklift", "Blue"]).classes] == [2, 0, 1]
    assert "the model lacks: forklift" in caplog.text
    assert run({"val": RIGHT}, digits["names"]).ap == pytest.approx(1) and "by order" in caplog.text
    with pytest.raises(InputError, match="share no name"):
        run({"val": RIGHT}, ["cat", "dog", "bird"])
    assert run({"val": reordered}, ["cat", "dog", "bird"], single_cls=True).ap == pytest.approx(1)


def test_the_runs_classes_are_selected_in_any_spelling(run):
    facts = {"run": {"classes": ["red", "blue"], "single_cls": True}}
    assert run({"val": RIGHT}, ["Red", "Green", "Blue"], facts).classes[0].objects == 3


def test_the_caps_follow_a_crowded_image(run, caplog):
    crowd = {"val": {"1": [(column, row, RED, 0) for column in range(20) for row in range(20)]}}
    metrics = run(crowd, side=672)
    assert (metrics.ap, metrics.recall) == pytest.approx((1, 1))
    assert run(crowd, side=672, max_det=100).recall == 0.25 and "an image has 400 labels" in caplog.text


def test_detects_settings_score_what_detect_reports(run):
    yellow = {"val": {"1": [(0, 0, YELLOW, 0), (1, 1, GREEN, 1), (2, 2, BLUE, 2)]}}

    def precisions(**options):
        return [score.precision for score in run(yellow, **options).classes]

    assert precisions() == [1, 0.5, 1]  # the yellow spot counts as red and as green
    assert precisions(conf_thres=0.3) == precisions(agnostic_nms=True) == [1, 1, 1]
    assert precisions(conf_thres=0.3, facts={"multi_label": True}) == [1, 0.5, 1]
    auto = run(yellow, conf_thres="auto", facts={"thresholds": [0.9, 0.9, 0.4]})
    assert [(score.threshold, score.recall) for score in auto.classes] == [(0.9, 1), (0.9, 0), (0.4, 1)]
    with pytest.raises(InputError, match="threshold for each class"):
        run(yellow, conf_thres="auto")


def test_the_thresholds_for_a_target_can_be_shipped_and_then_give_what_was_promised(run, caplog):
    # No red detection is right. Once red reports nothing, the yellow spot must not turn into a wrong green.
    images = {"val": {"1": [(0, 0, YELLOW, None), (1, 1, GREEN, 1), (2, 2, None, 0)]}}
    promised = run(images, min_precision=0.9)
    file = promised.folder / "thresholds.json"
    assert json.loads(file.read_text()) == promised.thresholds and f"--conf-thres {file}" in caplog.text
    shipped = run(images, conf_thres=file)
    for metrics in (promised, shipped):
        assert [(score.precision, score.recall) for score in metrics.scored_classes] == [(0, 0), (1, 1)]


def test_an_unreachable_target_is_reported(run, caplog):
    assert run({"val": ONE_RED_MISSED}, min_recall=0.9).recall == 0.5
    assert "no threshold gives a recall of 0.9 for red" in caplog.text
    with pytest.raises(InputError, match="give one"):
        run({"val": RIGHT}, min_recall=0.9, min_precision=0.9)


def test_compare_matches_classes_by_name_and_gives_intervals(run, tmp_path, caplog):
    images = {str(n): [(0, 0, RED, 0), (1, 1, GREEN, 1), (2, 2, BLUE, 2)] for n in range(6)}
    other = save_colour_finder(tmp_path / "other.pt", names=["Red", "dog", "green"])  # it calls blue spots green
    metrics = run({"val": images}, compare=other, report=True)
    assert "lacks: blue" in caplog.text
    verdicts = {name: one.verdict for name, one in metrics.comparison.classes.items()}
    assert verdicts == {"red": "within noise", "green": "better"}
    saved = json.loads((metrics.folder / "metrics.json").read_text())["comparison"]["ap"]
    assert saved == pytest.approx({"score": 1, "other": 0.5, "difference": 0.5, "low": 0.5, "high": 0.5})
    assert "+0.500 to +0.500" in (metrics.folder / "report.html").read_text()

    stranger = save_colour_finder(tmp_path / "stranger.pt", names=["cat", "dog", "bird"])
    with pytest.raises(InputError, match="none of the classes"):
        run({"val": images}, compare=stranger)
    assert run({"val": images}, compare=stranger, single_cls=True).comparison.ap.difference == 0


def test_classes_that_the_dataset_lacks_take_no_room_from_those_that_are_scored(run):
    images = {"1": [(0, 0, RED, None), (1, 1, RED, None), (2, 2, GREEN, 0)]}  # red is the more confident
    metrics = run({"val": images}, names=("green",), max_det=2, save_txt=True)
    assert metrics.ap == pytest.approx(1)
    rows = (metrics.folder / "labels/1.txt").read_text().splitlines()
    assert [row.split()[0] for row in rows] == ["0", "0", "1"]
