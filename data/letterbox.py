"""Fitting an image into a network's input without distortion, and mapping boxes between the two."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

PADDING = 114


def scaled_size(size: tuple[int, int], limit: tuple[int, int]) -> tuple[int, int]:
    """Return the largest (width, height) with the shape of `size` that fits in `limit`."""
    scale = min(limit[0] / size[0], limit[1] / size[1])
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def padded_size(size: tuple[int, int], stride: int, border: int = 0) -> tuple[int, int]:
    """Return (width, height) with `border` pixels added, rounded up to multiples of the stride."""
    return math.ceil((size[0] + border) / stride) * stride, math.ceil((size[1] + border) / stride) * stride


def resize(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize to (width, height). Halving first keeps a large photo from aliasing, far quicker than INTER_AREA."""
    while image.shape[1] > 2 * size[0] and image.shape[0] > 2 * size[1]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    return image if image.shape[1::-1] == tuple(size) else cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)


@dataclass(frozen=True)
class Letterbox:
    """An image of `original` size, resized to `scaled` and centred on a grey `canvas`; all are (width, height)."""

    original: tuple[int, int]
    scaled: tuple[int, int]
    canvas: tuple[int, int]

    @property
    def corner(self) -> tuple[int, int]:
        """The image's left and top on the canvas."""
        return (self.canvas[0] - self.scaled[0]) // 2, (self.canvas[1] - self.scaled[1]) // 2

    def draw(self, image: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """Return the canvas, (height, width, 3) uint8, written into `out` if given."""
        left, top = self.corner
        right, bottom = self.canvas[0] - self.scaled[0] - left, self.canvas[1] - self.scaled[1] - top
        scaled = resize(image, self.scaled)
        return cv2.copyMakeBorder(scaled, top, bottom, left, right, cv2.BORDER_CONSTANT, out, (PADDING,) * 3)

    def to_canvas(self, boxes: np.ndarray) -> np.ndarray:
        """Map (n, 4) xyxy boxes, normalised to the image, to canvas pixels."""
        return boxes * np.tile(self.scaled, 2) + np.tile(self.corner, 2)

    def to_original(self, rows: np.ndarray) -> np.ndarray:
        """Return a copy of (n, 4 or more) rows with their xyxy boxes mapped from the canvas into the original image."""
        rows, limits = rows.copy(), np.tile(self.original, 2)
        rows[:, :4] = ((rows[:, :4] - np.tile(self.corner, 2)) * (limits / np.tile(self.scaled, 2))).clip(0, limits)
        return rows
