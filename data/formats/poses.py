"""Tell a box with keypoints from a polygon. One row can pass for either; a split's rows together hardly can."""

from collections.abc import Sequence

_MARGIN = 0.6  # of the box's side, from its centre: keypoints stray a little outside
_SHARE = 0.8


class PoseTally:
    """Counts the rows, each with 6 or more values, that fit `cx cy w h` followed by keypoints."""

    def __init__(self) -> None:
        self.is_evident = False  # some row fits, and would be an odd polygon
        self._lengths: set[int] = set()
        self._rows = self._flagged = self._fitting = 0

    def add(self, values: Sequence[float]) -> None:
        self._lengths.add(len(values))
        self._rows += 1
        if len(self._lengths) > 1:  # every pose has the same keypoints
            return
        x, y, width, height, *rest = values
        if len(rest) % 3 == 0 and set(rest[2::3]) <= {0, 1, 2}:  # x, y, visibility
            self._flagged += 1
            self.is_evident = True
        elif len(rest) % 2 == 0:
            # An unseen keypoint is written as 0 0.
            points = [point for point in zip(rest[::2], rest[1::2], strict=True) if max(point) > 0]
            if all(abs(px - x) <= _MARGIN * width and abs(py - y) <= _MARGIN * height for px, py in points):
                self._fitting += 1
                # So does a small polygon in mid-image, but there the second pair is one of its corners.
                xs, ys = zip((x, y), *points, strict=True)
                self.is_evident |= not (min(xs) <= width <= max(xs) and min(ys) <= height <= max(ys))

    def prevail(self, all_rows: int) -> bool:
        """A few polygons among plain boxes can fit by chance, so without visibility flags most of `all_rows` must."""
        is_most = self._flagged >= _SHARE * self._rows or self._fitting >= _SHARE * all_rows
        return self.is_evident and len(self._lengths) == 1 and is_most
