"""Drawing tiles into a training image, each with one resampling, and mapping their boxes.

A tile is a crop of a dataset's image, as normalised xyxy, and a 3x3 matrix from those normalised coordinates to the
pixels of the training image. Its region is the xyxy part of the training image that it covers, in whole pixels.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from ...utils.boxes import box_areas
from ...utils.columns import Detection
from ..images import FLIP_LEFT_RIGHT, FLIP_UP_DOWN

MIN_VISIBLE_SHARE = 0.1  # of a box's area
MIN_SIDE = 2  # pixels
MIN_DEPTH = 1e-3  # a perspective transform can put a point behind the camera
HALF_PIXEL = 0.5  # OpenCV's coordinates name the centres of pixels, and ours name their edges

_LEFT, _TOP, _RIGHT, _BOTTOM = range(4)
_X_OF_CORNERS = [_LEFT, _RIGHT, _LEFT, _RIGHT]
_Y_OF_CORNERS = [_TOP, _TOP, _BOTTOM, _BOTTOM]


def scale_and_shift(scale_x: float, scale_y: float, shift_x: float, shift_y: float) -> np.ndarray:
    """Return the 3x3 matrix that scales and then shifts."""
    return np.array(
        [
            [scale_x, 0, shift_x],
            [0, scale_y, shift_y],
            [0, 0, 1.0],
        ]
    )


def transform_boxes(boxes: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return the xyxy bounds of (..., n, 4) xyxy boxes under one 3x3 transform, or under (n, 3, 3), one per box.

    The product is written out, because a matrix product may round equal rows differently. That would split an object
    with several labels into several objects.
    """
    x = boxes[..., None, _X_OF_CORNERS]
    y = boxes[..., None, _Y_OF_CORNERS]
    per_x = matrix[..., 0, None]
    per_y = matrix[..., 1, None]
    shift = matrix[..., 2, None]
    homogeneous = per_x * x + per_y * y + shift  # (..., n, 3 coordinates, 4 corners)
    depth = np.maximum(homogeneous[..., 2:, :], MIN_DEPTH)
    corners = homogeneous[..., :2, :] / depth
    return np.concatenate([corners.min(axis=-1), corners.max(axis=-1)], axis=-1)


def draw_tile(
    image: np.ndarray, matrix: np.ndarray, crop: np.ndarray, region: Sequence[int], out: np.ndarray
) -> np.ndarray:
    """Draw a tile into its `region` of `out`, and return its matrix as drawn.

    An upright tile is resized. That is quicker than a warp, but needs whole pixels, so it moves by up to half a pixel.
    """
    (scale_x, skew_x, shift_x), (skew_y, scale_y, shift_y), (tilt_x, tilt_y, _) = matrix.tolist()
    if skew_x or skew_y or tilt_x or tilt_y:
        _warp_tile(image, matrix, crop, region, out)
        return matrix

    left, top, right, bottom = region
    height, width = image.shape[:2]
    columns, scale_x, shift_x = _snap_to_pixels(width, scale_x, shift_x, left, right)
    rows, scale_y, shift_y = _snap_to_pixels(height, scale_y, shift_y, top, bottom)
    target = out[top:bottom, left:right]
    cv2.resize(image[rows, columns], (right - left, bottom - top), dst=target)
    if scale_x < 0:
        cv2.flip(target, FLIP_LEFT_RIGHT, dst=target)
    if scale_y < 0:
        cv2.flip(target, FLIP_UP_DOWN, dst=target)
    return scale_and_shift(scale_x, scale_y, shift_x, shift_y)


def _warp_tile(image: np.ndarray, matrix: np.ndarray, crop: np.ndarray, region: Sequence[int], out: np.ndarray) -> None:
    height, width = image.shape[:2]
    crop_left, crop_top, crop_right, crop_bottom = crop * (width, height, width, height)
    columns = slice(int(crop_left), math.ceil(crop_right))
    rows = slice(int(crop_top), math.ceil(crop_bottom))
    from_crop_pixels = scale_and_shift(
        scale_x=1 / width,
        scale_y=1 / height,
        shift_x=(columns.start + HALF_PIXEL) / width,
        shift_y=(rows.start + HALF_PIXEL) / height,
    )
    left, top, right, bottom = region
    to_region_pixels = scale_and_shift(1, 1, -left - HALF_PIXEL, -top - HALF_PIXEL)
    cv2.warpPerspective(
        image[rows, columns],
        to_region_pixels @ matrix @ from_crop_pixels,
        dsize=(right - left, bottom - top),
        dst=out[top:bottom, left:right],
        borderMode=cv2.BORDER_TRANSPARENT,
    )


def _snap_to_pixels(length: int, scale: float, shift: float, start: int, stop: int) -> tuple[slice, float, float]:
    """Along one axis, choose the whole pixels of an image that are drawn from `start` to `stop`.

    The image's `length` pixels reach from `shift` to `shift + scale`, where a negative scale is a flip. Return the
    pixels that lie nearest to `start:stop`, and the scale and shift that put them exactly there.
    """
    at_start = round((start - shift) / scale * length)
    at_stop = round((stop - shift) / scale * length)
    first, last = sorted([at_start, at_stop])
    first = min(max(first, 0), length - 1)
    last = min(max(last, first + 1), length)

    step = (stop - start) / (last - first)  # per pixel of the image
    edge = start
    if scale < 0:
        step = -step
        edge = stop
    return slice(first, last), step * length, edge - step * first


def visible_boxes(
    boxes: np.ndarray, matrices: np.ndarray, crops: np.ndarray, regions: np.ndarray, is_object: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Map (n, 4) normalised xyxy boxes into the training image, given the matrix, crop and region of each one's tile.

    Return their visible parts, (n, 4) xyxy in pixels, and (n,) whether enough of each is visible to learn from.
    Where `is_object` is false, the box is a region to ignore, of which any share is enough.
    """
    cropped = _clip_boxes(boxes, crops)
    whole, visible = transform_boxes(np.stack([boxes, cropped]), matrices)
    visible = _clip_boxes(visible, regions)
    sides = visible[:, Detection.BOTTOM_RIGHT] - visible[:, Detection.TOP_LEFT]
    is_large_enough = sides.min(axis=1) >= MIN_SIDE
    is_in_crop = box_areas(cropped) > 0  # a box outside the crop is a line, whose bounds have an area once it is turned
    is_visible_enough = box_areas(visible) >= MIN_VISIBLE_SHARE * box_areas(whole)
    return visible, is_large_enough & is_in_crop & (is_visible_enough | ~is_object)


def _clip_boxes(boxes: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Clip each of the (n, 4) xyxy boxes to its row of the (n, 4) xyxy `limits`."""
    lowest = limits[:, [_LEFT, _TOP, _LEFT, _TOP]]
    highest = limits[:, [_RIGHT, _BOTTOM, _RIGHT, _BOTTOM]]
    return boxes.clip(lowest, highest)
