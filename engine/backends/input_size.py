"""The size that images are scaled to fit, for val.py, detect.py, export.py and `load`."""

from collections.abc import Sequence
from typing import Protocol

from ...data.letterbox import padded_size
from ...utils.console import log
from ...utils.errors import InputError
from ..options.base import DEFAULT_IMAGE_SIZE


class SizedNetwork(Protocol):
    """What a network says of its input. `DetectMultiBackend` and `Metadata` both fit."""

    stride: int
    imgsz: int | None  # the longest side that it was trained at
    input_size: tuple[int, int] | None  # the width and height that a static export demands


def settle_input_size(
    imgsz: int | Sequence[int] | None, network: SizedNetwork, source: object, *, warn: bool = True
) -> tuple[int, int]:
    """Return the (width, height) that images are scaled to fit, rounded up to multiples of the stride.

    `imgsz` is the user's: the longest side, or a height and a width. Without it, the size is the network's own.
    `source` names the network in errors. With `warn`, the user is told of any rounding.
    """
    fixed = network.input_size
    if imgsz is None and fixed:
        return fixed

    requested = imgsz or network.imgsz or DEFAULT_IMAGE_SIZE
    sides = [requested] if isinstance(requested, int) else requested
    height, width = sides[0], sides[-1]
    size = padded_size((width, height), network.stride)
    if warn and size != (width, height):
        shown = f"{size[0]}" if len(sides) == 1 else f"{size[1]} {size[0]}"
        log.warning(f"sides must be multiples of the stride, {network.stride}; using --imgsz {shown}")
    if not fixed:
        return size

    is_longest_side = len(sides) == 1 and size[0] == max(fixed)
    if size != fixed and not is_longest_side:
        raise InputError(
            f"{source} takes only a height of {fixed[1]} and a width of {fixed[0]}. Leave the size out, or "
            "export again with another --imgsz or with --dynamic"
        )
    return fixed
