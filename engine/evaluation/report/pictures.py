"""The report's pictures: parts of images as JPEG data, with boxes that the page draws over them."""

import base64
import io
import math
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from ....data.dataset import Dataset
from ....data.images import read_image
from ....utils.boxes import xywh_to_xyxy, xyxy_to_xywh
from ....utils.process import usable_cores

CROP_SIDE = 176  # pixels
WHOLE_SIDE = 600
CROP_CONTEXT = 1.7  # a crop's side, in longest sides of its boxes
MIN_CROP_PIXELS = 48  # of the image
JPEG_QUALITY = 80
MAX_THREADS = 4  # each holds a decoded image


class Rectangle(NamedTuple):
    """A box in a picture's own pixels."""

    x: float
    y: float
    width: float
    height: float


@dataclass
class Picture:
    """A window on an image. Its `jpeg` is empty until `Album.develop` has run."""

    window: np.ndarray  # (4,) xyxy in the image's pixels
    scale: float  # picture pixels per image pixel
    jpeg: str = ""  # base64

    @property
    def size(self) -> tuple[int, int]:
        """Its width and height."""
        _, _, width, height = xyxy_to_xywh(self.window) * self.scale
        return max(round(width), 1), max(round(height), 1)

    def place(self, box: Sequence[float]) -> Rectangle:
        """Return where an xyxy box of the image lies in this picture."""
        window_left, window_top, _, _ = self.window.tolist()
        left, top, right, bottom = box
        sides = (left - window_left, top - window_top, right - left, bottom - top)
        return Rectangle(*(round(side * self.scale, 1) for side in sides))


class Album:
    """Collects the pictures that a page asks for, so that each image is decoded only once."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._by_image: dict[int, list[Picture]] = defaultdict(list)

    def whole(self, image: int) -> Picture:
        """Return a picture of a whole image."""
        width, height = self._dataset.sizes[image].tolist()
        return self._add(image, np.array([0.0, 0.0, width, height]), WHOLE_SIDE)

    def crop(self, image: int, boxes: Sequence[Sequence[float]]) -> Picture:
        """Return a picture of some xyxy boxes and their surroundings, square where the image allows."""
        image_size = self._dataset.sizes[image]
        corners = np.reshape(boxes, (-1, 2))
        top_left, bottom_right = corners.min(0), corners.max(0)
        side = max((bottom_right - top_left).max() * CROP_CONTEXT, MIN_CROP_PIXELS)
        size = np.minimum(side, image_size)
        centre = np.clip((top_left + bottom_right) / 2, size / 2, image_size - size / 2)
        return self._add(image, xywh_to_xyxy(np.append(centre, size)), CROP_SIDE)

    def _add(self, image: int, window: np.ndarray, longest_side: int) -> Picture:
        _, _, width, height = xyxy_to_xywh(window).tolist()
        picture = Picture(window, longest_side / max(width, height))
        self._by_image[image].append(picture)
        return picture

    def develop(self) -> None:
        """Give every picture its pixels."""
        with ThreadPoolExecutor(min(usable_cores(), MAX_THREADS)) as pool:
            list(pool.map(self._develop_image, self._by_image))

    def _develop_image(self, image: int) -> None:
        pictures = self._by_image[image]
        original_size = self._dataset.sizes[image]
        needed_side = math.ceil(original_size.max() * max(picture.scale for picture in pictures))
        decoded = Image.fromarray(read_image(self._dataset.paths[image], needed_side))
        limits = np.tile(decoded.size, 2)
        for picture in pictures:
            left, top, right, bottom = np.clip(picture.window * limits / np.tile(original_size, 2), 0, limits)
            part = decoded.resize(picture.size, Image.Resampling.BICUBIC, (left, top, right, bottom))
            data = io.BytesIO()
            part.save(data, "JPEG", quality=JPEG_QUALITY)
            picture.jpeg = base64.b64encode(data.getvalue()).decode()
