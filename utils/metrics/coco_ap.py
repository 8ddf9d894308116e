"""COCO's average precision, from hotcoco. Time and memory follow the classes that occur and the boxes that overlap."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import hotcoco
import numpy as np

from ..boxes import xyxy_to_ltwh
from ..columns import Detection
from .matches import classes_of, find_overlaps
from .truth import Truth, concatenated, object_counts

COCO_MAX_DETECTIONS = 100  # per image and class
IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
AT_IOU_50, AT_IOU_75 = 0, 5
SIZES = ("all", "small", "medium", "large")
OUTSIDE_EVERY_SIZE = 1e11
CLASSES_PER_PASS = 256  # hotcoco's tables take 64 kB per class
LABELS_PER_PART = 32  # hotcoco compares every detection of an image with every label
_NEARLY_MATCHED_IOU = 0.4  # below COCO's lowest threshold by more than any rounding


class _Pass(NamedTuple):
    """Some classes, matched by hotcoco."""

    classes: np.ndarray
    evaluation: hotcoco.COCOeval


def coco_boxes(boxes: np.ndarray) -> np.ndarray:
    """Convert (n, 4) xyxy to COCO's left, top, width, height, to a thousandth of a pixel.

    The rounding undoes float32's, which could tip an IoU that lies exactly on a threshold.
    """
    return xyxy_to_ltwh(boxes.astype(np.float64)).round(3)


def coco_ap(truths: Sequence[Truth], detections: Sequence[np.ndarray]) -> np.ndarray:
    """Score each image's (n, 6) x1, y1, x2, y2, confidence, class rows.

    Returns the AP of (classes that have objects, SIZES, IOU_THRESHOLDS), which is NaN for a size with no objects.
    """
    tables = [np.zeros((0, len(SIZES), len(IOU_THRESHOLDS)))]
    for _, evaluation in _passes(truths, detections):
        evaluation.accumulate()
        assert evaluation.eval is not None
        precision = np.asarray(evaluation.eval["precision"])[..., -1]  # IoU, recall, class, size
        tables.append(precision.mean(1).transpose(1, 2, 0))
    table = np.concatenate(tables)
    return np.where(table < 0, np.nan, table)


def is_crowded(truths: Sequence[Truth]) -> bool:
    """Say whether an image has more objects of one class than COCO scores detections. Then all of them are scored."""
    for truth in truths:
        if len(truth.classes) > COCO_MAX_DETECTIONS:
            counts = np.bincount(truth.classes[truth.countable], minlength=1)
            if counts.max() > COCO_MAX_DETECTIONS:
                return True
    return False


def _passes(truths: Sequence[Truth], detections: Sequence[np.ndarray]) -> Iterator[_Pass]:
    """Yield the evaluations of all classes that have objects. The detections of other classes affect no AP."""
    labels = concatenated(truths)
    rows = np.concatenate(detections)
    if is_crowded(truths):
        max_detections = max(len(rows), 1)
        label_images, row_images = _independent_parts(truths, detections)
    else:
        max_detections = COCO_MAX_DETECTIONS
        label_images = _image_of_each_row([truth.classes for truth in truths])
        row_images = _image_of_each_row(detections)
    # COCO ignores an object outside the size range just as VOC ignores a difficult one.
    areas = np.where(labels.difficult, OUTSIDE_EVERY_SIZE, labels.areas)

    present = np.array(list(object_counts(truths)))
    for start in range(0, len(present), CLASSES_PER_PASS):
        classes = present[start : start + CLASSES_PER_PASS]
        own_labels = np.isin(labels.classes, classes)
        own_rows = np.isin(classes_of(rows), classes)
        images = np.union1d(label_images[own_labels], row_images[own_rows])
        truth = hotcoco.COCO.from_arrays(
            [{"id": image, "width": 0, "height": 0, "file_name": ""} for image in images.tolist()],
            [{"id": index, "name": str(index)} for index in classes.tolist()],
            label_images[own_labels],
            labels.classes[own_labels],
            coco_boxes(labels.boxes[own_labels]),
            area=areas[own_labels],
            iscrowd=labels.crowd[own_labels],
        )
        results = _coco_results(row_images[own_rows], rows[own_rows])
        evaluation = hotcoco.COCOeval(truth, truth.load_res(results), "bbox")
        evaluation.params.max_dets = [max_detections]
        evaluation.evaluate()
        yield _Pass(classes, evaluation)


def _image_of_each_row(per_image: Sequence[np.ndarray]) -> np.ndarray:
    lengths = [len(rows) for rows in per_image]
    return np.repeat(np.arange(len(per_image)), lengths)


def _coco_results(images: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return (n, 7): image, left, top, width, height, confidence, class."""
    boxes = coco_boxes(rows[:, Detection.BOX])
    return np.column_stack([images, boxes, rows[:, Detection.CONFIDENCE], rows[:, Detection.CLASS]])


def _independent_parts(truths: Sequence[Truth], detections: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Divide the images into parts between which nothing can match, to be scored as images of their own.

    Returns the part of every label and of every detection.
    """
    label_parts, row_parts = [], []
    first_part = 0
    for truth, rows in zip(truths, detections, strict=True):
        overlaps = find_overlaps(truth, rows, _NEARLY_MATCHED_IOU)
        # Labels that one detection could match stay together. Each group takes the index of its first label.
        groups = np.arange(len(truth.classes))
        while True:
            row_groups = np.full(len(rows), len(groups))  # detections that match nothing form the last group
            np.minimum.at(row_groups, overlaps.detection, groups[overlaps.label])
            if (row_groups[overlaps.detection] == groups[overlaps.label]).all():
                break
            np.minimum.at(groups, overlaps.label, row_groups[overlaps.detection])
        label_parts.append(first_part + groups // LABELS_PER_PART)
        row_parts.append(first_part + row_groups // LABELS_PER_PART)
        first_part += len(groups) // LABELS_PER_PART + 1
    return np.concatenate(label_parts), np.concatenate(row_parts)
