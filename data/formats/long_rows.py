"""Tell what YOLO rows with 6 or more values are: polygons, boxes with keypoints, or boxes with tracks.

A whole number after the box may be a track id or an angle.

One row can pass for any of these. A split's rows together hardly can.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

BOX_VALUES = 4
_SAMPLE_ROWS = 100
_MAX_KEYPOINTS = 300  # longer rows are outlines
_TRACKED_VALUES = 6  # cx, cy, w, h, confidence, track id
_ROWS_BEYOND_CHANCE = 3
_MANY_ROWS = 10
_MOST = 0.8
_HALF = 0.5
_SOME = 0.3
_MARGIN = 0.6  # of the box's side, from its centre: keypoints stray a little outside
_SURE_KEYPOINT = 0.5  # a predicted keypoint with less confidence may lie anywhere
_DECIMALS = 9  # beyond these, three points are on one line
_VISIBILITY_FLAGS = (0, 1, 2)
_LARGEST_ANGLE = (30, 360)  # degrees: the range in which the largest of many angles lies


class LongRow(NamedTuple):
    values: np.ndarray
    location: str  # "file:line"


class LongRows:
    """Counts a split's long rows, and keeps the first ones to judge by."""

    def __init__(self) -> None:
        self.sample: list[LongRow] = []
        self.count = 0
        self._lengths: set[int] = set()

    def add(self, values: Sequence[float], location: str) -> None:
        self.count += 1
        self._lengths.add(len(values))
        if len(self.sample) < _SAMPLE_ROWS:
            self.sample.append(LongRow(np.array(values), location))

    def are_tracked_boxes(self) -> bool:
        """Say whether the rows are `cx cy w h confidence id`, as trackers write them, and not triangles."""
        if self._lengths != {_TRACKED_VALUES}:
            return False
        *_, confidences, ids = np.array([row.values for row in self.sample]).T
        are_confidences = ((confidences > 0) & (confidences <= 1)).all()
        if not are_confidences or (ids != ids.round()).any():
            return False
        return self.count >= _ROWS_BEYOND_CHANCE or not np.isin(ids, (0, 1)).all()

    def are_poses(self, all_rows: int) -> bool:
        """Say whether the rows are `cx cy w h` followed by keypoints. `all_rows` counts the plain boxes too."""
        if len(self._lengths) != 1:  # every pose has the same keypoints
            return False
        rows = [row.values for row in self.sample]
        if sum(map(_has_visibility_flags, rows)) >= _MOST * len(rows):
            return True
        with np.errstate(all="ignore"):
            fitting = list(filter(_fits_keypoints, rows))
            if len(fitting) <= _HALF * len(rows):
                return False
            # Small polygons in the middle of an image fit too, but they have the look of an outline.
            if self.count < _MANY_ROWS and self.count < _MOST * all_rows:  # a few among plain boxes need firmer proof
                return all(map(_is_no_polygon, fitting))
            return sum(map(_is_odd_polygon, fitting)) >= _SOME * len(fitting)


def are_angles(values_per_file: Sequence[set[float]]) -> bool:
    """Say whether the whole numbers after the boxes of these files, in order, are degrees and not track ids.

    A track goes on in the next frame. Where the frames are far apart, its id at least grows from frame to frame.
    """
    values = [value for in_file in values_per_file for value in sorted(in_file)]
    lowest, highest = _LARGEST_ANGLE
    if len(values) < _MANY_ROWS or not lowest <= max(values) <= highest:
        return False
    continued = sum(len(before & after) for before, after in pairwise(values_per_file))
    if continued >= _SOME * len(values):
        return False
    steps = np.diff([max(in_file) for in_file in values_per_file])
    return bool(np.count_nonzero(steps >= 0) < _MOST * len(steps))


def _has_visibility_flags(values: np.ndarray) -> bool:
    """Keypoints as `x y visibility`."""
    keypoints = values[BOX_VALUES:]
    return len(keypoints) % 3 == 0 and bool(np.isin(keypoints[2::3], _VISIBILITY_FLAGS).all())


def _fits_keypoints(values: np.ndarray) -> bool:
    """Keypoints as `x y` or `x y confidence`, which mostly lie in the box."""
    box, keypoints = np.split(values, [BOX_VALUES])
    if len(keypoints) > 3 * _MAX_KEYPOINTS:
        return False
    if len(keypoints) % 2 == 0 and _are_in_box(keypoints.reshape(-1, 2), box):
        return True
    if len(keypoints) % 3:
        return False
    points, confidences = np.split(keypoints.reshape(-1, 3), [2], axis=1)
    sure_points = points[confidences.ravel() >= _SURE_KEYPOINT]
    return len(sure_points) > 0 and _are_in_box(sure_points, box)


def _are_in_box(points: np.ndarray, box: np.ndarray) -> bool:
    centre, sides = np.split(box, 2)
    seen = points[points.max(1) > 0]  # an unseen keypoint is written as 0 0
    is_inside = (np.abs(seen - centre) <= _MARGIN * sides).all(1)
    return bool(np.count_nonzero(is_inside) >= _HALF * len(seen))


def _is_no_polygon(values: np.ndarray) -> bool:
    """Say whether the values are not pairs, or make an outline that crosses itself."""
    if len(values) % 2:
        return True
    sides = _sides_of_edges(values.reshape(-1, 2))
    separates_ends = sides * np.roll(sides, -1, axis=1) < 0
    return bool((separates_ends & separates_ends.T).any())


def _is_odd_polygon(values: np.ndarray) -> bool:
    """Say whether the values make an outline that a person or a tool would seldom draw."""
    if _is_no_polygon(values):
        return True
    points = values.reshape(-1, 2)
    has_unseen_keypoint = (points == 0).all(1).any()
    if has_unseen_keypoint:
        return True
    sides = _sides_of_edges(points)
    is_convex = (sides >= 0).all() or (sides <= 0).all()
    if is_convex and len(points) > 3:  # such as a rotated box; any three points are convex
        return False
    # In a pose, the second pair is the box's size, which has nothing to do with where the other pairs are.
    second = points[1]
    others = np.delete(points, 1, axis=0)
    return bool((second < others.min(0)).any() or (second > others.max(0)).any())


def _sides_of_edges(points: np.ndarray) -> np.ndarray:
    """Return (n, n) for a polygon's (n, 2) points: -1, 0 or 1, the side of edge i that point j lies on."""
    edge_x, edge_y = (np.roll(points, -1, axis=0) - points).T
    offset_x, offset_y = (points[None] - points[:, None]).transpose(2, 0, 1)
    cross_products = edge_x[:, None] * offset_y - edge_y[:, None] * offset_x
    return np.sign(cross_products.round(_DECIMALS))
