"""Fitting an image into a network's input, and mapping boxes between the two."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from ..utils.columns import Detection

PADDING = 114  # the grey level around an image


def scaled_size(size: tuple[int, int], limit: tuple[int, int]) -> tuple[int, int]:
    """Return the largest (width, height) that has the aspect ratio of `size` and fits in `limit`."""
    width, height = size
    max_width, max_height = limit
    scale = min(max_width / width, max_height / height)
    scaled_width = max(round(width * scale), 1)
    scaled_height = max(round(height * scale), 1)
    return scaled_width, scaled_height


def padded_size(size: tuple[int, int], stride: int, border: int = 0) -> tuple[int, int]:
    """Return (width, height) with `border` pixels added, rounded up to multiples of the stride."""
    width, height = size
    columns = math.ceil((width + border) / stride)
    rows = math.ceil((height + border) / stride)
    return columns * stride, rows * stride


@dataclass(frozen=True)
class Fit:
    """How a network takes images: the shape of its input, and whether they are stretched or letterboxed to it."""

    stretch: bool = False
    aspect: float = 1.0  # the input's width over its height

    def input_size(self, longest_side: int) -> tuple[int, int]:
        """Return the (width, height) of an input of this shape."""
        width = longest_side * min(self.aspect, 1)
        height = longest_side / max(self.aspect, 1)
        return max(round(width), 1), max(round(height), 1)

    def scaled(self, size: tuple[int, int], limit: tuple[int, int]) -> tuple[int, int]:
        """Return the (width, height) that an image of `size` has in an input of (width, height) `limit`."""
        return limit if self.stretch else scaled_size(size, limit)

    def scaled_exactly(self, sizes: np.ndarray, limit: tuple[int, int]) -> np.ndarray:
        """Do as `scaled` for (n, 2) sizes, without rounding."""
        scales = np.array(limit) / sizes
        if not self.stretch:
            scales = scales.min(axis=1, keepdims=True)
        return sizes * scales


SQUARE_LETTERBOX = Fit()


def resize(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize to (width, height). A large photo is halved first, which avoids aliasing far quicker than INTER_AREA."""
    new_width, new_height = size
    height, width = image.shape[:2]
    while width > 2 * new_width and height > 2 * new_height:
        width //= 2
        height //= 2
        image = cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)
    if (width, height) == (new_width, new_height):
        return image
    return cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)


@dataclass(frozen=True)
class Letterbox:
    """An image of `original` size, resized to `scaled` and centred on a grey `canvas`. All are (width, height)."""

    original: tuple[int, int]
    scaled: tuple[int, int]
    canvas: tuple[int, int]

    @classmethod
    def unchanged(cls, size: tuple[int, int]) -> "Letterbox":
        """Return the letterbox of an image that is its own canvas."""
        return cls(size, size, size)

    @property
    def padding(self) -> tuple[int, int]:
        """The width and height of the canvas that the image leaves empty."""
        canvas_width, canvas_height = self.canvas
        width, height = self.scaled
        return canvas_width - width, canvas_height - height

    @property
    def corner(self) -> tuple[int, int]:
        """The image's left and top on the canvas."""
        pad_x, pad_y = self.padding
        return pad_x // 2, pad_y // 2

    def draw(self, image: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """Return the canvas, (height, width, 3) uint8. It is written into `out` if that is given."""
        pad_x, pad_y = self.padding
        left, top = self.corner
        return cv2.copyMakeBorder(
            resize(image, self.scaled),
            top=top,
            bottom=pad_y - top,
            left=left,
            right=pad_x - left,
            borderType=cv2.BORDER_CONSTANT,
            dst=out,
            value=(PADDING, PADDING, PADDING),
        )

    def to_canvas(self, boxes: np.ndarray) -> np.ndarray:
        """Map (n, 4) xyxy boxes, normalised to the image, to canvas pixels."""
        return boxes * _for_xyxy(self.scaled) + _for_xyxy(self.corner)

    def to_original(self, rows: np.ndarray) -> np.ndarray:
        """Return a copy of (n, 4 or more) rows with their xyxy boxes mapped from the canvas into the original image."""
        limits = _for_xyxy(self.original)
        scale = limits / _for_xyxy(self.scaled)
        boxes = (rows[:, Detection.BOX] - _for_xyxy(self.corner)) * scale
        mapped = rows.copy()
        mapped[:, Detection.BOX] = boxes.clip(0, limits)
        return mapped


def _for_xyxy(pair: tuple[int, int]) -> np.ndarray:
    """Repeat (x, y) for both corners of a box."""
    return np.tile(pair, 2)
