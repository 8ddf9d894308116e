"""COCO's average precision, from hotcoco."""

from collections.abc import Sequence
from typing import NamedTuple

import hotcoco
import numpy as np

SUMMARY_KEYS = ("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large")
OUTSIDE_EVERY_SIZE = 1e11


class Truth(NamedTuple):
    """One image's labels, one row a label."""

    boxes: np.ndarray  # (n, 4) xyxy in pixels
    classes: np.ndarray  # (n,) int
    areas: np.ndarray  # (n,) in pixels, for AP by object size
    crowd: np.ndarray  # (n,) bool: any detections inside are ignored
    difficult: np.ndarray  # (n,) bool: the detection that matches it is ignored


def corner_and_size(boxes: np.ndarray) -> np.ndarray:
    """Convert (n, 4 or more) xyxy to COCO's (n, 4) left, top, width, height, to a thousandth of a pixel.

    The rounding undoes float32's, which could tip an IoU that lies exactly on a threshold.
    """
    boxes = boxes.astype(np.float64)
    return np.column_stack([boxes[:, :2], boxes[:, 2:4] - boxes[:, :2]]).round(3)


def coco_ap(
    truths: Sequence[Truth], detections: Sequence[np.ndarray], class_count: int
) -> tuple[dict[str, float | None], np.ndarray]:
    """Score each image's (n, 6) x1, y1, x2, y2, confidence, class rows.

    Returns SUMMARY_KEYS' values, None for a size with no objects, and (classes, 2) AP and AP50, NaN for such a class.
    """
    boxes, classes, areas, crowd, difficult = (np.concatenate(column) for column in zip(*truths, strict=True))
    image_ids = np.arange(len(truths))
    truth = hotcoco.COCO.from_arrays(
        [{"id": index, "width": 0, "height": 0, "file_name": ""} for index in range(len(truths))],
        [{"id": index, "name": str(index)} for index in range(class_count)],
        np.repeat(image_ids, [len(one.classes) for one in truths]),
        classes,
        corner_and_size(boxes),
        # COCO ignores an object outside the size range just as VOC ignores a difficult one.
        area=np.where(difficult, OUTSIDE_EVERY_SIZE, areas),
        iscrowd=crowd,
    )
    rows = np.concatenate(detections)
    found_in = np.repeat(image_ids, [len(one) for one in detections])
    found = truth.load_res(np.column_stack([found_in, corner_and_size(rows), rows[:, 4:6]]))
    evaluation = hotcoco.COCOeval(truth, found, "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summary_lines()
    summary = {
        key: None if value < 0 else float(value) for key, value in zip(SUMMARY_KEYS, evaluation.stats, strict=False)
    }  # type: ignore[arg-type]
    by_iou = np.asarray(evaluation.eval["precision"])[..., 0, -1].mean(1)  # type: ignore[index]
    per_class = np.stack([by_iou.mean(0), by_iou[0]], 1)
    return summary, np.where(per_class < 0, np.nan, per_class)
