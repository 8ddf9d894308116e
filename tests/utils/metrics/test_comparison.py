import hotcoco
import numpy as np
import pytest
from scored_scenes import as_hotcoco, found, random_scenes, truth

from yolov3.utils.metrics import comparison
from yolov3.utils.metrics.comparison import compare_detections
from yolov3.utils.metrics.scores import score_detections

NAMES = ["a", "b", "c"]


def test_a_resample_scores_as_the_repeated_images_do(monkeypatch):
    truths, first = random_scenes(0)
    truths = [one._replace(crowd=np.arange(len(one.classes)) == 2) for one in truths]
    _, second = random_scenes(0, model=1)
    counts = np.random.default_rng(0).multinomial(len(truths), np.ones(len(truths)) / len(truths))
    monkeypatch.setattr(comparison, "_resample", lambda _: np.tile(counts, (comparison.RESAMPLES, 1)))
    result = compare_detections(truths, first, second, NAMES)

    drawn = np.repeat(range(len(truths)), counts)
    ours, theirs = (score_detections([truths[i] for i in drawn], [d[i] for i in drawn], NAMES) for d in (first, second))
    assert (result.ap.low, result.ap50.high) == pytest.approx((ours.ap - theirs.ap, ours.ap50 - theirs.ap50), abs=2e-4)
    assert result.classes["b"].low == pytest.approx(ours.classes[1].ap - theirs.classes[1].ap, abs=2e-4)


def test_the_interval_agrees_with_hotcocos():
    truths, first = random_scenes(1)
    _, second = random_scenes(1, model=1)
    referee = hotcoco.compare(as_hotcoco(truths, second), as_hotcoco(truths, first), n_bootstrap=400)
    ours = compare_detections(truths, first, second, NAMES).ap
    assert ours.difference == pytest.approx(referee["deltas"]["AP"])
    assert ours.low < referee["ci"]["AP"]["lower"] + 0.005 and ours.high > referee["ci"]["AP"]["upper"] - 0.005
    assert ours.high - ours.low < 1.6 * (referee["ci"]["AP"]["upper"] - referee["ci"]["AP"]["lower"])


def test_a_gain_is_told_from_noise():
    truths, first = random_scenes(2)
    _, second = random_scenes(2, model=1)
    assert compare_detections(truths, first, second, NAMES).ap.verdict == "within noise"
    same = compare_detections(truths, first, first, NAMES).ap
    assert (same.low, same.high, same.verdict) == (0, 0, "within noise")
    blind_to_c = [rows[rows[:, 5] != 2] for rows in first]
    verdicts = [one.verdict for one in compare_detections(truths, blind_to_c, first, NAMES).classes.values()]
    assert verdicts == ["within noise", "within noise", "worse"]


def test_one_object_proves_nothing():
    box = [0, 0, 9, 9]
    result = compare_detections([truth([box], [0])], [found([*box, 0.9, 0])], [found()], NAMES)
    assert (result.ap.difference, result.ap.low, result.classes["a"].verdict) == (
        pytest.approx(1),
        None,
        "too few images",
    )


def test_detections_of_a_class_that_is_not_vouched_for_make_no_difference():
    box = [0, 0, 9, 9]
    truths = [truth([box], [0]), truth([box], [1])._replace(vouched=np.array([False, True, False]))] * 5
    quiet = [found([*box, 0.5, 0]), found([*box, 0.5, 1])] * 5
    eager = [found([*box, 0.5, 0]), found([*box, 0.5, 1], [20, 20, 29, 29, 0.9, 0])] * 5
    result = compare_detections(truths, eager, quiet, NAMES).ap
    assert (result.difference, result.low, result.high) == (0, 0, 0)
    assert score_detections(truths, eager, NAMES).precision == 1
