"""The `anchors` of a model's description, checked and put in the order of its scales."""

from collections.abc import Sequence

from .values import number, shown

MAX_ANCHORS_PER_SCALE = 64
MIN_ANCHOR_SIDE = 1e-6
MAX_ANCHOR_SIDE = 1_000_000
# Anchors that are only counted start as squares whose sides spread over this range, in cells.
SMALLEST_SQUARE = 2
LARGEST_SQUARE = 8


def anchors_per_scale(anchors: object, strides: Sequence[float], keep_order: bool) -> list[list[float]]:
    """Return one list per scale of width, height, width, height, ... in pixels.

    `anchors` is such lists, or the number of anchors per scale. The list with the smallest anchors goes to the finest
    scale, unless `keep_order`.
    """
    if not isinstance(anchors, list):
        count = number("anchors, as a count per scale,", anchors, 1, MAX_ANCHORS_PER_SCALE)
        return [_squares(round(count), stride) for stride in strides]

    scales = [_sides(scale) for scale in anchors]
    lengths = {len(scale) for scale in scales}
    if len(scales) != len(strides) or len(lengths) != 1 or min(lengths) % 2 or min(lengths) == 0:
        raise ValueError(
            f"anchors must be {len(strides)} equally long lists of width, height pairs, one per scale, "
            f"not {shown(anchors)}"
        )
    if min(lengths) > 2 * MAX_ANCHORS_PER_SCALE:
        raise ValueError(f"a scale has at most {MAX_ANCHORS_PER_SCALE} anchors, not {min(lengths) // 2:,}")
    if keep_order:
        return scales

    smallest_first = sorted(scales, key=_total_area)
    finest_first = sorted(range(len(strides)), key=lambda scale: strides[scale])
    by_scale = dict(zip(finest_first, smallest_first, strict=True))
    return [by_scale[scale] for scale in range(len(strides))]


def _squares(count: int, stride: float) -> list[float]:
    sides: list[float] = []
    for index in range(count):
        growth = (LARGEST_SQUARE / SMALLEST_SQUARE) ** ((index + 0.5) / count)
        side = stride * SMALLEST_SQUARE * growth
        sides += [side, side]
    return sides


def _sides(scale: object) -> list[float]:
    """Return a scale's widths and heights as one list. They may be given as one, or as [width, height] pairs."""
    if not isinstance(scale, list):
        return []
    sides = []
    for item in scale:
        if isinstance(item, list) and len(item) == 2:
            sides += item
        else:
            sides.append(item)
    return [number("each side in anchors", side, MIN_ANCHOR_SIDE, MAX_ANCHOR_SIDE) for side in sides]


def _total_area(sides: Sequence[float]) -> float:
    widths = sides[0::2]
    heights = sides[1::2]
    return sum(width * height for width, height in zip(widths, heights, strict=True))
