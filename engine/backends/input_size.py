"""The size that images are scaled to, and how they are fitted to it, for val.py, detect.py, export.py and `load`."""

from collections.abc import Sequence
from typing import Protocol

from ...data.letterbox import Fit, padded_size
from ...utils.console import log
from ...utils.errors import InputError
from ..options.base import DEFAULT_IMAGE_SIZE
from .base import Network


class SizedNetwork(Protocol):
    """What a network says of its input. `DetectMultiBackend` and `Metadata` both fit."""

    stride: int
    imgsz: int | None  # the longest side that it was trained at
    input_size: tuple[int, int] | None  # the width and height that a static export demands
    aspect: float  # the width over the height of the input that it was made for


def settle_fit(stretch: bool | None, members: Sequence[Network]) -> Fit:
    """Return how images are fitted to a network or an ensemble. `stretch` is the user's choice, if there is one."""
    first = members[0].metadata
    if stretch is None and any(member.metadata.stretch != first.stretch for member in members):
        raise InputError(
            "some of these models take stretched images and some letterboxed ones, but an ensemble shares its input. "
            "Choose with --stretch, on or off"
        )
    if stretch is None:
        stretch = first.stretch
    fixed = next((member.metadata.input_size for member in members if member.metadata.input_size), None)
    if stretch and fixed:
        width, height = fixed
        return Fit(stretch, width / height)
    return Fit(stretch, first.aspect)


def settle_input_size(
    imgsz: int | Sequence[int] | None, network: SizedNetwork, source: object, *, warn: bool = True
) -> tuple[int, int]:
    """Return the (width, height) that images are scaled to fit, rounded up to multiples of the stride.

    `imgsz` is the user's: a height and a width, or the longest side of the network's own shape. Without it, the size is
    the network's own.
    `source` names the network in errors. With `warn`, the user is told of any rounding.
    """
    fixed = network.input_size
    if imgsz is None and fixed:
        return fixed

    requested = imgsz or network.imgsz or DEFAULT_IMAGE_SIZE
    sides = [requested] if isinstance(requested, int) else requested
    height, width = sides[0], sides[-1]
    if len(sides) == 1:
        width, height = Fit(aspect=network.aspect).input_size(width)
    size = padded_size((width, height), network.stride)
    rounded = [max(size)] if len(sides) == 1 else [size[1], size[0]]
    if warn and rounded != list(sides):
        shown = " ".join(map(str, rounded))
        log.warning(f"sides must be multiples of the stride, {network.stride}; using --imgsz {shown}")
    if not fixed:
        return size

    is_longest_side = len(sides) == 1 and max(size) == max(fixed)
    if size != fixed and not is_longest_side:
        raise InputError(
            f"{source} takes only a height of {fixed[1]} and a width of {fixed[0]}. Leave the size out, or "
            "export again with another --imgsz or with --dynamic"
        )
    return fixed
