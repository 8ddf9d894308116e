"""Drawing images into a picture, each with one resampling, and taking their boxes along.

A tile is a part of an image, xyxy in the unit square, and a 3x3 matrix from that square to the picture's pixels.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from ...utils.boxes import box_areas

MIN_VISIBLE_SHARE = 0.1
MIN_SIDE = 2  # pixels


def placement(scale_x: float, scale_y: float, left: float, top: float) -> np.ndarray:
    return np.array([[scale_x, 0, left], [0, scale_y, top], [0, 0, 1.0]])


def transform_boxes(boxes: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return the bounds, (..., n, 4) xyxy, of such boxes under a 3x3 transform, or under (n, 3, 3), one each.

    Elementwise on purpose: a matrix product may round equal rows differently, which would split a multi-label object.
    """
    x, y = boxes[..., None, [0, 2, 0, 2]], boxes[..., None, [1, 1, 3, 3]]
    corners = matrix[..., 0, None] * x + matrix[..., 1, None] * y + matrix[..., 2, None]
    points = corners[..., :2, :] / np.maximum(corners[..., 2:, :], 1e-3)
    return np.concatenate([points.min(-1), points.max(-1)], -1)


def draw_tile(
    image: np.ndarray, matrix: np.ndarray, part: np.ndarray, region: Sequence[int], out: np.ndarray
) -> np.ndarray:
    """Draw a tile into the xyxy `region` of `out` that it covers, and return its matrix as drawn.

    An upright tile is resized. That is quicker than a warp but needs whole pixels, so it moves by up to half of one.
    """
    left, top, right, bottom = region
    height, width = image.shape[:2]
    size, target = (right - left, bottom - top), out[top:bottom, left:right]
    if matrix[0, 1] == matrix[1, 0] == matrix[2, 0] == matrix[2, 1] == 0:
        columns, scale_x, shift_x = _whole_pixels(width, matrix[0, 0], matrix[0, 2], left, right)
        rows, scale_y, shift_y = _whole_pixels(height, matrix[1, 1], matrix[1, 2], top, bottom)
        cv2.resize(image[rows, columns], size, target)
        if scale_x < 0:
            cv2.flip(target, 1, target)
        if scale_y < 0:
            cv2.flip(target, 0, target)
        return placement(scale_x, scale_y, shift_x, shift_y)
    x, y = int(part[0] * width), int(part[1] * height)
    image = image[y : math.ceil(part[3] * height), x : math.ceil(part[2] * width)]
    # OpenCV's coordinates name pixel centres, ours their edges.
    from_pixels = placement(1 / width, 1 / height, (x + 0.5) / width, (y + 0.5) / height)
    warp = placement(1, 1, -left - 0.5, -top - 0.5) @ matrix @ from_pixels
    cv2.warpPerspective(image, warp, size, target, borderMode=cv2.BORDER_TRANSPARENT)
    return matrix


def _whole_pixels(count: int, scale: float, shift: float, start: int, stop: int) -> tuple[slice, float, float]:
    """Of `count` pixels laid from `shift` to `shift + scale`, return those that lie nearest to `start:stop`.

    Also return the scale and shift that lay them exactly there.
    """
    first, last = sorted(round((edge - shift) / scale * count) for edge in (start, stop))
    first = min(max(first, 0), count - 1)
    last = min(max(last, first + 1), count)
    pixel = math.copysign((stop - start) / (last - first), scale)
    return slice(first, last), pixel * count, (start if scale > 0 else stop) - pixel * first


def visible_boxes(
    boxes: np.ndarray, matrices: np.ndarray, parts: np.ndarray, regions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Take (n, 4) normalised xyxy boxes into the picture, given the matrix, part and region of each one's tile.

    Return what shows of them, (n, 4) xyxy, and (n,) whether that is enough to learn from.
    """
    shown = _clipped(boxes, parts)
    whole, visible = transform_boxes(np.stack([boxes, shown]), matrices)
    visible = _clipped(visible, regions)
    enough = ((visible[:, 2:] - visible[:, :2]).min(1) >= MIN_SIDE) & (box_areas(shown) > 0)  # a turned line has bounds
    return visible, enough & (box_areas(visible) >= MIN_VISIBLE_SHARE * box_areas(whole))


def _clipped(boxes: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Cut (n, 4) xyxy boxes, each to its own of the (n, 4) xyxy `limits`."""
    return boxes.clip(limits[:, [0, 1, 0, 1]], limits[:, [2, 3, 2, 3]])
