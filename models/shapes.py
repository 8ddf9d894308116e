"""The shape of a layer's output, known before any image is."""

import math
from dataclasses import dataclass, replace

from .values import Sides

MAX_CHANNELS = 16384
MIN_STRIDE = 1 / 4
MAX_STRIDE = 4096
MAX_EXTRA_CELLS = 256


@dataclass(frozen=True)
class Shape:
    """For an image whose sides are multiples of the stride, each side has `side / stride + extra` cells."""

    channels: int
    stride: float = 1
    extra: Sides = (0, 0)

    def __post_init__(self) -> None:
        if not 1 <= self.channels <= MAX_CHANNELS:
            raise ValueError(f"a layer has 1 to {MAX_CHANNELS:,} channels, not {self.channels:,}")
        if self.stride < MIN_STRIDE:
            raise ValueError(
                f"its output is {1 / self.stride:g} times as wide as the image, past the limit of {1 / MIN_STRIDE:g}"
            )
        if self.stride > MAX_STRIDE:
            raise ValueError(f"its output has a stride of {self.stride:,.0f}, past the limit of {MAX_STRIDE:,}")
        if max(map(abs, self.extra)) > MAX_EXTRA_CELLS:
            raise ValueError(f"padding has added or removed more than {MAX_EXTRA_CELLS} cells per side")

    def with_channels(self, channels: int) -> "Shape":
        return replace(self, channels=channels)

    def padded(self, rows: int, columns: int) -> "Shape":
        extra_rows, extra_columns = self.extra
        return replace(self, extra=(extra_rows + rows, extra_columns + columns))

    def upsampled(self, factor: float) -> "Shape":
        rows, columns = (math.floor(extra * factor) for extra in self.extra)
        return replace(self, stride=self.stride / factor, extra=(rows, columns))

    def after_window(self, kernel: Sides, stride: int, padding: Sides, dilation: Sides, round_up: bool) -> "Shape":
        """Return the shape after a convolution or a pool."""
        rounded = math.ceil if round_up else math.floor
        extras = []
        for axis, extra in enumerate(self.extra):
            reach = dilation[axis] * (kernel[axis] - 1) + 1
            steps = rounded((extra + 2 * padding[axis] - reach) / stride)
            if round_up and steps * stride >= extra + padding[axis]:  # torch starts no window in the padding
                steps -= 1
            extras.append(steps + 1)
        rows, columns = extras
        return replace(self, stride=self.stride * stride, extra=(rows, columns))

    def describe_size(self) -> str:
        if self.extra == (0, 0):
            return f"stride {self.stride:g}"
        rows, columns = self.extra
        return f"stride {self.stride:g} with {rows:+} rows and {columns:+} columns"


@dataclass(frozen=True)
class Pyramid(Shape):
    """The output of a layer that gives several maps. Its own channels and stride are those of the last."""

    levels: tuple[Shape, ...] = ()
