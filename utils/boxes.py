"""Box geometry. The layouts of a box's four numbers are:

- `xywh`: centre x, centre y, width, height;
- `xyxy`: left, top, right, bottom;
- `ltwh`: left, top, width, height, as in COCO and OpenCV.
"""

from typing import TYPE_CHECKING, TypeVar

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

Boxes = TypeVar("Boxes", np.ndarray, "Tensor")
EPSILON = 1e-7

LEFT, TOP, RIGHT, BOTTOM = range(4)
TOP_LEFT = CENTRE = slice(0, 2)
BOTTOM_RIGHT = SIZE = slice(2, 4)


def _float_copy(boxes: Boxes) -> Boxes:
    """Copy a tensor or an array alike. Integers become floats, and floats keep their precision."""
    return boxes * 1.0


def xywh_to_xyxy(boxes: Boxes) -> Boxes:
    """Convert the first four columns of (..., 4 or more), a tensor or an array, into a copy."""
    half_size = boxes[..., SIZE] / 2
    result = _float_copy(boxes)
    result[..., TOP_LEFT] = boxes[..., CENTRE] - half_size
    result[..., BOTTOM_RIGHT] = boxes[..., CENTRE] + half_size
    return result


def xyxy_to_xywh(boxes: Boxes) -> Boxes:
    """Convert the first four columns of (..., 4 or more), a tensor or an array, into a copy."""
    result = xyxy_to_ltwh(boxes)
    result[..., CENTRE] = (boxes[..., TOP_LEFT] + boxes[..., BOTTOM_RIGHT]) / 2
    return result


def xyxy_to_ltwh(boxes: Boxes) -> Boxes:
    """Convert the first four columns of (..., 4 or more), a tensor or an array, into a copy."""
    result = _float_copy(boxes)
    result[..., SIZE] = box_sizes(boxes)
    return result


def box_sizes(boxes: Boxes) -> Boxes:
    """Return the widths and heights (..., 2) of (..., 4 or more) xyxy boxes."""
    return boxes[..., BOTTOM_RIGHT] - boxes[..., TOP_LEFT]


def box_areas(boxes: np.ndarray) -> np.ndarray:
    """Return the areas (n,) of (n, 4) xyxy boxes."""
    widths = boxes[:, RIGHT] - boxes[:, LEFT]
    heights = boxes[:, BOTTOM] - boxes[:, TOP]
    return widths * heights


def box_intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the areas (n, m) that (n, 4) and (m, 4) xyxy boxes share."""

    def shared_length(start: int, end: int) -> np.ndarray:
        length = np.minimum(first[:, None, end], second[:, end])
        length -= np.maximum(first[:, None, start], second[:, start])
        return np.maximum(length, 0)

    return shared_length(LEFT, RIGHT) * shared_length(TOP, BOTTOM)


def box_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the IoU (n, m) of (n, 4) and (m, 4) xyxy boxes."""
    intersections = box_intersections(first, second)
    unions = box_areas(first)[:, None] + box_areas(second) - intersections
    return intersections / np.maximum(unions, EPSILON)


def box_diou(first: np.ndarray, second: np.ndarray, beta: float) -> np.ndarray:
    """Return the IoU (n, m) of (n, 4) and (m, 4) xyxy boxes, less a penalty for the distance of their centres.

    The penalty is that distance over the diagonal of the box around both, squared and raised to the power of `beta`.
    """
    offsets = xyxy_to_xywh(first)[:, None, CENTRE] - xyxy_to_xywh(second)[:, CENTRE]
    top_left = np.minimum(first[:, None, TOP_LEFT], second[:, TOP_LEFT])
    bottom_right = np.maximum(first[:, None, BOTTOM_RIGHT], second[:, BOTTOM_RIGHT])
    squared_distances = np.square(offsets).sum(-1)
    squared_diagonals = np.square(bottom_right - top_left).sum(-1)
    return box_iou(first, second) - (squared_distances / np.maximum(squared_diagonals, EPSILON)) ** beta
