"""The upright box around a shape that is not one. Plain Python, since it runs once per label."""

import math
from collections.abc import Sequence

Corners = tuple[float, float, float, float]  # x1, y1, x2, y2


def box_around_points(coordinates: Sequence[float]) -> Corners:
    """Return the box around `x, y, x, y, ...`. Raise ValueError if a value is not finite, which `min` would hide."""
    if not math.isfinite(sum(coordinates)):
        raise ValueError("a point holds a value that is not a finite number")
    xs = coordinates[0::2]
    ys = coordinates[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def box_around_rotated(box: Corners, degrees: float) -> Corners:
    """Return the box around one that is turned about its centre."""
    left, top, right, bottom = box
    width = right - left
    height = bottom - top
    cos = abs(math.cos(math.radians(degrees)))
    sin = abs(math.sin(math.radians(degrees)))
    margin_x = (width * cos + height * sin - width) / 2
    margin_y = (width * sin + height * cos - height) / 2
    return left - margin_x, top - margin_y, right + margin_x, bottom + margin_y
