import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scored_scenes import found, truth

from yolov3.utils.anchors import anchor_recall, fit_anchors
from yolov3.utils.metrics.confusion import confusion_counts
from yolov3.utils.metrics.scores import score_detections
from yolov3.utils.metrics.table import format_table

SUMMARY_KEYS = ("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large")


def assert_equal_to_pycocotools(document, results, max_detections=100):
    classes = sorted(category["id"] for category in document["categories"])
    truths, detections = [], []
    for image in sorted(image["id"] for image in document["images"]):
        own, rows = (
            [item for item in items if item["image_id"] == image] for items in (document["annotations"], results)
        )
        boxes, found_boxes = (
            [[x, y, x + w, y + h] for x, y, w, h in (item["bbox"] for item in items)] for items in (own, rows)
        )
        crowd = [n for n, item in enumerate(own) if item["iscrowd"]]
        truths.append(
            truth(
                boxes, [classes.index(item["category_id"]) for item in own], crowd, areas=[item["area"] for item in own]
            )
        )
        detections.append(
            found(*([*b, r["score"], classes.index(r["category_id"])] for b, r in zip(found_boxes, rows, strict=True)))
        )
    metrics = score_detections(truths, detections, list(map(str, classes)))

    referee = COCO()
    referee.dataset = document | {"info": {}}
    referee.createIndex()
    evaluation = COCOeval(referee, referee.loadRes(results), "bbox")
    evaluation.params.maxDets = [max_detections]
    evaluation.evaluate(), evaluation.accumulate()
    precision = np.ma.masked_less(evaluation.eval["precision"][..., -1], 0)  # IoU, recall, class, size
    parts = [precision[..., 0], precision[0, ..., 0], precision[5, ..., 0], *np.moveaxis(precision, -1, 0)[1:]]
    ours = [-1 if getattr(metrics, key) is None else getattr(metrics, key) for key in SUMMARY_KEYS]
    assert ours == pytest.approx([part.mean() if part.count() else -1 for part in parts], abs=1e-4)
    by_class = evaluation.eval["precision"][..., 0, -1].mean((0, 1))
    assert [-1 if c.ap is None else c.ap for c in metrics.classes] == pytest.approx(by_class.tolist(), abs=1e-4)
    return metrics


def test_ap_equals_pycocotools_on_cocos_own_example(real_data):
    files = (real_data / "datasets/cocoeval" / name for name in ("ground_truth.json", "detections.json"))
    metrics = assert_equal_to_pycocotools(*(json.loads(file.read_text()) for file in files))
    assert (metrics.ap, metrics.ap50) == pytest.approx((0.505, 0.697), abs=5e-4)


@pytest.mark.parametrize("seed", range(4))
def test_ap_equals_pycocotools_on_random_scenes(seed):
    rng, labels, results = np.random.default_rng(seed), [], []
    for number in range(1, 60):
        box, where = (
            rng.uniform(5, 150, 4),
            {"image_id": int(rng.integers(6)), "category_id": int(rng.choice([1, 4, 5]))},
        )
        labels.append(
            where | {"id": number, "bbox": box.tolist(), "area": box[2] * box[3] / 2, "iscrowd": number % 9 == 0}
        )
        for _ in range(rng.integers(4)):
            results.append(where | {"bbox": (box * rng.uniform(0.8, 1.2, 4)).tolist(), "score": rng.random()})
    document = {"images": [{"id": n} for n in range(7)], "categories": [{"id": n} for n in (1, 2, 4, 5)]}
    assert_equal_to_pycocotools(document | {"annotations": labels}, results)


def test_one_hit_among_ten_objects():
    ten = truth([[20 * n, 0, 20 * n + 10, 10] for n in range(10)], [0] * 10)
    metrics = score_detections([ten], [found([0, 0, 10, 10, 0.9, 0])], ["a"])
    assert (metrics.ap, metrics.precision, metrics.recall) == pytest.approx((11 / 101, 1, 0.1))


def test_no_detections_score_zero():
    metrics = score_detections([truth([[0, 0, 9, 9]], [1])], [found()], ["a", "b"])
    assert (metrics.ap, metrics.recall, metrics.classes[0].ap, metrics.classes[1].threshold) == (0, 0, None, 0.25)


def test_crowds_and_difficult_objects_neither_count_nor_cost():
    scene = truth([[0, 0, 10, 10], [50, 50, 150, 150], [200, 0, 210, 10], [300, 0, 310, 10]], [0] * 4, [1], [2, 3])
    rows = found([60, 60, 70, 70, 0.9, 0], [80, 80, 90, 90, 0.9, 0], [200, 0, 210, 10, 0.8, 0], [0, 0, 10, 10, 0.5, 0])
    metrics = score_detections([scene], [rows], ["a"])
    assert (metrics.ap, metrics.precision, metrics.recall, metrics.classes[0].objects) == pytest.approx((1, 1, 1, 1))
    assert confusion_counts([scene], [rows], np.array([0.25])) == {(0, 0): 1}


@pytest.mark.parametrize(("objects", "max_detections"), [(100, 100), (190, 2000)])
def test_cocos_cap_holds_until_an_image_has_more_objects(objects, max_detections):
    rng, labels, results = np.random.default_rng(objects), [], []
    where = {"image_id": 0, "category_id": 1}
    for number in range(objects):
        box = np.append(rng.uniform(0, 150, 2), rng.uniform(25, 40, 2))  # many overlap
        labels.append(where | {"id": number + 1, "bbox": box.tolist(), "area": box[2] * box[3], "iscrowd": number == 7})
        for _ in range(6 if objects > 100 else 2):
            results.append(where | {"bbox": (box + rng.normal(0, 2, 4)).tolist(), "score": rng.random()})
    document = {"images": [{"id": 0}], "categories": [{"id": 1}], "annotations": labels}
    assert_equal_to_pycocotools(document, results, max_detections)


def test_an_image_with_20000_objects():
    corners = np.indices((200, 100)).reshape(2, -1).T * 12.0
    boxes = np.hstack([corners, corners + 10])
    rows = np.column_stack([boxes, np.full(len(boxes), 0.9), np.zeros(len(boxes))])[::2]
    metrics = score_detections([truth(boxes, [0] * len(boxes))], [found(*rows)], ["cell"])
    assert (metrics.ap, metrics.precision, metrics.recall) == pytest.approx((51 / 101, 1, 0.5))


def test_scoring_follows_the_classes_that_occur():
    present = range(0, 50_000, 160)
    truths = [truth([[0, 0, 9, 9]], [index]) for index in present]
    detections = [found([0, 0, 9, 9 if index % 320 else 3, 0.9, index], [0, 0, 9, 9, 0.8, 1]) for index in present]
    metrics = score_detections(truths, detections, [f"c{index}" for index in range(50_000)])
    assert [score.ap for score in metrics.scored_classes] == pytest.approx([index % 320 / 160 for index in present])
    assert metrics.curves.f1.shape == (len(present), 201)
    assert len(format_table(metrics, verbose=True).splitlines()) == len(present) + 2


def test_fitted_anchors_cover_shapes_that_square_ones_miss():
    rng = np.random.default_rng(0)
    sizes = np.concatenate(
        [rng.uniform(0.8, 1.2, (n, 2)) * shape for n, shape in ((500, (4, 200)), (40, (300, 6)), (500, (40, 40)))]
    )
    assert anchor_recall(sizes, np.array([[40.0, 40.0]])) == pytest.approx(500 / 1040)
    assert anchor_recall(sizes, fit_anchors(sizes, 6)) == 1
    assert fit_anchors(sizes[:1], 9) == pytest.approx(np.tile(sizes[0], (9, 1)))
