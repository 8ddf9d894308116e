import numpy as np
import pytest
from scored_scenes import found, truth

from yolov3.utils.metrics.curves import Ranking, curves_of
from yolov3.utils.metrics.scores import score_detections
from yolov3.utils.metrics.thresholds import ThresholdRule, choose_thresholds

CONFIDENCES = [0.9, 0.8, 0.7, 0.6, 0.5, 0.4]
HITS = [True, True, False, True, False, True]


def scores_of(rule):
    """Class a has five objects and the detections above. Class b has one object, which is never found."""
    boxes = [[20 * n, 0, 20 * n + 10, 10] for n in range(7)]
    labelled = [box for box, hit in zip(boxes, [*HITS, True], strict=True) if hit]
    rows = [[*box, confidence, 0] for box, confidence in zip(boxes, CONFIDENCES, strict=False)]
    scene = truth([*labelled, [0, 50, 10, 60]], [0] * 5 + [1])
    return score_detections([scene], [found(*rows, [0, 80, 10, 90, 0.9, 1])], ["a", "b"], rule)


@pytest.mark.parametrize(
    ("rule", "precision", "recall"),
    [
        (ThresholdRule(), 4 / 6, 0.8),
        (ThresholdRule(fixed=0.65), 2 / 3, 0.4),
        (ThresholdRule(fixed=[0.85, 0.1]), 1, 0.2),
        (ThresholdRule(min_precision=0.7), 0.75, 0.6),
        (ThresholdRule(min_precision=1), 1, 0.4),
        (ThresholdRule(min_recall=0.5), 0.75, 0.6),
        (ThresholdRule(min_recall=0.99), 4 / 6, 0.8),
    ],
)
def test_a_rows_precision_and_recall_belong_to_its_threshold(rule, precision, recall):
    score = scores_of(rule).classes[0]
    assert (score.precision, score.recall) == pytest.approx((precision, recall))
    printed = float(f"{score.threshold:.3f}")
    reported = [hit for hit, confidence in zip(HITS, CONFIDENCES, strict=True) if confidence > printed]
    assert (np.mean(reported), sum(reported) / 5) == pytest.approx((precision, recall))


def test_a_class_that_cannot_reach_the_precision_reports_nothing():
    metrics = scores_of(ThresholdRule(min_precision=0.7))
    assert (metrics.thresholds["b"], metrics.confidence) == (1, None)


def simulated(rng, objects, shift):
    """Right detections score higher than wrong ones, and `shift` moves both on the logit scale."""
    logits = np.append(rng.normal(0.5, 1.2, rng.binomial(objects, 0.95)), rng.normal(-2.5, 1.0, 3 * objects))
    hits = np.arange(len(logits)) < len(logits) - 3 * objects
    order = np.argsort(-logits)
    return Ranking((1 / (1 + np.exp(-logits - shift)))[order].astype(np.float32), hits[order], objects)


def gain_on_unseen_images(objects, spread):
    rng, gains = np.random.default_rng(0), []
    for _ in range(15):
        shifts = rng.normal(0, spread, 8)
        seen = [simulated(rng, objects, shift) for shift in shifts]
        chosen = choose_thresholds(ThresholdRule(), dict(enumerate(seen)), curves_of(seen), len(seen))
        for shift, own in zip(shifts, chosen.per_class, strict=True):
            with_own, with_common = simulated(rng, 2000, shift).at(np.array([own, chosen.common])).f1
            gains.append(with_own - with_common)
    return np.mean(gains)


def test_thresholds_from_few_objects_are_no_worse_than_one_and_from_many_better():
    assert gain_on_unseen_images(objects=15, spread=0) > -0.0005
    assert gain_on_unseen_images(objects=1000, spread=0.8) > 0.03
