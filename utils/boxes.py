"""Box geometry. `xywh` is centre x, centre y, width, height; `xyxy` is left, top, right, bottom."""

from typing import TYPE_CHECKING, TypeVar

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

Boxes = TypeVar("Boxes", np.ndarray, "Tensor")
EPSILON = 1e-7


def _copy(boxes: Boxes) -> Boxes:
    return boxes * 1.0


def xywh_to_xyxy(boxes: Boxes) -> Boxes:
    """Convert the first four columns of (..., 4 or more), a tensor or an array, into a copy."""
    result = _copy(boxes)
    result[..., :2] = boxes[..., :2] - boxes[..., 2:4] / 2
    result[..., 2:4] = boxes[..., :2] + boxes[..., 2:4] / 2
    return result


def xyxy_to_xywh(boxes: Boxes) -> Boxes:
    """Convert the first four columns of (..., 4 or more), a tensor or an array, into a copy."""
    result = _copy(boxes)
    result[..., :2] = (boxes[..., :2] + boxes[..., 2:4]) / 2
    result[..., 2:4] = boxes[..., 2:4] - boxes[..., :2]
    return result


def box_areas(boxes: np.ndarray) -> np.ndarray:
    """Return the areas (n,) of (n, 4) xyxy boxes."""
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def box_intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the areas (n, m) that (n, 4) and (m, 4) xyxy boxes share."""
    width = np.minimum(first[:, None, 2], second[:, 2]) - np.maximum(first[:, None, 0], second[:, 0])
    height = np.minimum(first[:, None, 3], second[:, 3]) - np.maximum(first[:, None, 1], second[:, 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def box_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the IoU (n, m) of (n, 4) and (m, 4) xyxy boxes."""
    shared = box_intersections(first, second)
    return shared / np.maximum(box_areas(first)[:, None] + box_areas(second) - shared, EPSILON)
