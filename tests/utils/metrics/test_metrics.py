import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from yolov3.utils.anchors import anchor_recall, fit_anchors
from yolov3.utils.metrics.coco_ap import SUMMARY_KEYS, Truth
from yolov3.utils.metrics.scores import confusion_matrix, score_detections


def truth(boxes, classes, crowd=(), difficult=(), areas=None):
    boxes, rows = np.array(boxes, float).reshape(-1, 4), np.arange(len(classes))
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1) if areas is None else np.array(areas, float)
    return Truth(boxes, np.array(classes, int), areas, np.isin(rows, crowd), np.isin(rows, difficult))


def found(*rows):
    return np.array(rows, np.float32).reshape(-1, 6)


def assert_equal_to_pycocotools(document, results):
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
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    ours = [-1 if getattr(metrics, key) is None else getattr(metrics, key) for key in SUMMARY_KEYS]
    assert ours == pytest.approx(evaluation.stats[:6].tolist(), abs=1e-4)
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
    assert confusion_matrix([scene], [rows], 1).tolist() == [[1, 0], [0, 0]]


def test_each_class_gets_the_threshold_of_its_best_f1():
    scene = truth([[0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]], [0, 0, 1])
    rows = found(
        [0, 0, 10, 10, 0.9, 0],
        [20, 0, 30, 10, 0.8, 0],
        [70, 0, 80, 9, 0.6, 0],
        [40, 0, 50, 10, 0.2, 1],
        [0, 0, 5, 5, 0.1, 1],
    )
    scores = score_detections([scene], [rows], ["a", "b"]).classes
    assert [score.threshold for score in scores] == pytest.approx([0.7, 0.15])
    assert [score.best_f1 for score in scores] == [1, 1]


def test_confusion_of_second_labels_wrong_labels_and_empty_images():
    box = [0, 0, 10, 10]
    truths = [truth([box, box], [0, 1]), truth([box], [0]), truth([], []), truth([box], [2])]
    rows = [found([*box, 0.9, 1], [*box, 0.8, 0]), found([*box, 0.9, 2]), found([*box, 0.9, 1]), found([*box, 0.1, 2])]
    assert confusion_matrix(truths, rows, 3).tolist() == [[1, 0, 0, 0], [0, 1, 0, 1], [1, 0, 0, 0], [0, 0, 1, 0]]


def test_fitted_anchors_cover_shapes_that_square_ones_miss():
    rng = np.random.default_rng(0)
    sizes = np.concatenate(
        [rng.uniform(0.8, 1.2, (n, 2)) * shape for n, shape in ((500, (4, 200)), (40, (300, 6)), (500, (40, 40)))]
    )
    assert anchor_recall(sizes, np.array([[40.0, 40.0]])) == pytest.approx(500 / 1040)
    assert anchor_recall(sizes, fit_anchors(sizes, 6)) == 1
    assert fit_anchors(sizes[:1], 9) == pytest.approx(np.tile(sizes[0], (9, 1)))
