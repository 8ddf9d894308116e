"""Training pictures: mosaic, random affine, flips, colour and mixup, with one resampling of each source image."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ..utils.boxes import box_areas, xywh_to_xyxy, xyxy_to_xywh
from .dataset import Dataset
from .hyp import Hyp
from .letterbox import PADDING

MIN_VISIBLE_SHARE = 0.1
MIN_SIDE = 2  # pixels
_UNIT_SQUARE = np.array([[0.0, 0.0, 1.0, 1.0]])
_MOSAIC_CORNERS = ((-1, -1), (0, -1), (-1, 0), (0, 0))  # each tile's top left from the meeting point, in tile sizes
_GREY_AXIS = np.full((3, 3), 1 / 3)
_AROUND_GREY = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)


def _placement(scale_x: float, scale_y: float, left: float, top: float) -> np.ndarray:
    return np.array([[scale_x, 0, left], [0, scale_y, top], [0, 0, 1.0]])


def transform_boxes(boxes: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return the bounds, (n, 4) xyxy, of (n, 4) xyxy boxes under a 3x3 transform.

    Elementwise on purpose: a matrix product may round equal rows differently, which would split a multi-label object.
    """
    x, y = boxes[:, [0, 2, 0, 2]], boxes[:, [1, 1, 3, 3]]
    x, y, depth = matrix[:, 0, None, None] * x + matrix[:, 1, None, None] * y + matrix[:, 2, None, None]
    points = np.stack([x, y], 1) / np.maximum(depth, 1e-3)[:, None]
    return np.concatenate([points.min(2), points.max(2)], 1)


def colour_matrix(hue_turns: float, saturation: float, value: float) -> np.ndarray:
    """Return the 3x3 RGB matrix that turns hue about the grey axis and scales saturation and value.

    One pass with it takes a twelfth of the time of a round trip through HSV.
    """
    angle = 2 * math.pi * hue_turns
    chroma = math.cos(angle) * (np.eye(3) - _GREY_AXIS) + math.sin(angle) * _AROUND_GREY
    return value * (_GREY_AXIS + saturation * chroma)


def _paste(image: np.ndarray, matrix: np.ndarray, area: Sequence[int], canvas: np.ndarray) -> None:
    """Warp an image into the xyxy `area` of the canvas; `matrix` takes the unit square to canvas pixels."""
    left, top, right, bottom = area
    height, width = image.shape[:2]
    # OpenCV's coordinates name pixel centres, ours their edges.
    from_pixels = _placement(1 / width, 1 / height, 0.5 / width, 0.5 / height)
    warp = _placement(1, 1, -left - 0.5, -top - 0.5) @ matrix @ from_pixels
    size, view = (right - left, bottom - top), canvas[top:bottom, left:right]
    if warp[0, 1] == warp[1, 0] == warp[2, 0] == warp[2, 1] == 0:  # it fills its area, which allows the quick warp
        cv2.warpAffine(image, warp[:2], size, view, borderMode=cv2.BORDER_REPLICATE)
    else:
        cv2.warpPerspective(image, warp, size, view, borderMode=cv2.BORDER_TRANSPARENT)


@dataclass(frozen=True)
class Augmenter:
    """Draws one training picture from a random generator that the caller has keyed."""

    dataset: Dataset
    hyp: Hyp
    image: Callable[[int], np.ndarray]

    def __call__(self, sources: Sequence[int], mosaic: bool, rng: np.random.Generator, out: np.ndarray) -> np.ndarray:
        """Draw into `out`, (height, width, 3) uint8, and return its labels, (n, 5): class, cx, cy, w, h, normalised.

        `sources` is eight image indices: the picture's own, three more for a mosaic, and four for mixup.
        """
        hyp = self.hyp
        mosaic = mosaic and rng.random() < hyp.mosaic
        labels = self._scene(sources[: 4 if mosaic else 1], rng, out)
        if mosaic and rng.random() < hyp.mixup:
            other = np.empty_like(out)
            labels = np.concatenate([labels, self._scene(sources[4:], rng, other)])
            share = rng.beta(32, 32)
            cv2.addWeighted(out, share, other, 1 - share, 0, out)
        if hyp.hsv_h or hyp.hsv_s or hyp.hsv_v:
            hue, saturation, value = rng.uniform(-1, 1, 3) * (hyp.hsv_h, hyp.hsv_s, hyp.hsv_v)
            cv2.transform(out, colour_matrix(hue, 1 + saturation, 1 + value).astype(np.float32), out)
        return labels

    def _scene(self, sources: Sequence[int], rng: np.random.Generator, out: np.ndarray) -> np.ndarray:
        """Lay one image or four around the origin, and draw what a random view of them sees."""
        height, width = out.shape[:2]
        side, limits = max(width, height), np.array([width, height, width, height])
        view = self._random_view(rng, width, height)
        meeting = rng.uniform(-side / 2, side / 2, 2)
        out.fill(PADDING)
        rows = [np.zeros((0, 5))]
        for index, corner in zip(sources, _MOSAIC_CORNERS, strict=False):
            size = self.dataset.sizes[index] * (side / self.dataset.sizes[index].max())
            matrix = view @ _placement(*size, *(meeting + size * corner if len(sources) > 1 else -size / 2))
            area = transform_boxes(_UNIT_SQUARE, matrix)[0].round().clip(0, limits).astype(int).tolist()
            if area[2] > area[0] and area[3] > area[1]:
                _paste(self.image(index), matrix, area, out)
                labels = self.dataset.targets(index)
                rows.append(np.column_stack([labels[:, 0], transform_boxes(xywh_to_xyxy(labels[:, 1:]), matrix)]))
        labels = np.concatenate(rows)
        visible = labels[:, 1:].clip(0, limits)
        boxes = xyxy_to_xywh(visible)
        kept = (boxes[:, 2:].min(1) >= MIN_SIDE) & (box_areas(visible) >= MIN_VISIBLE_SHARE * box_areas(labels[:, 1:]))
        return np.column_stack([labels[:, 0], boxes / limits])[kept].astype(np.float32)

    def _random_view(self, rng: np.random.Generator, width: int, height: int) -> np.ndarray:
        """Return a 3x3 transform from the scene, in pixels about the origin, to the picture."""
        hyp = self.hyp
        zoom, turn, shear_x, shear_y, tilt_x, tilt_y, shift_x, shift_y = rng.uniform(-1, 1, 8).tolist()
        mirror_x, mirror_y = np.where(rng.random(2) < (hyp.fliplr, hyp.flipud), -1, 1)
        zoom, turn = 1 + zoom * hyp.scale, math.radians(turn * hyp.degrees)
        cos, sin = zoom * math.cos(turn), zoom * math.sin(turn)
        shear_x, shear_y = (math.tan(math.radians(angle * hyp.shear)) for angle in (shear_x, shear_y))
        centre = (0.5 + shift_x * hyp.translate) * width, (0.5 + shift_y * hyp.translate) * height
        return (
            _placement(mirror_x, mirror_y, *centre)
            @ np.array([[1, shear_x, 0], [shear_y, 1, 0], [0, 0, 1]])
            @ np.array([[cos, sin, 0], [-sin, cos, 0], [tilt_x * hyp.perspective, tilt_y * hyp.perspective, 1]])
        )
