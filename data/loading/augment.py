"""Training pictures: mosaic, random affine, flips, colour and mixup."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ...utils.boxes import xywh_to_xyxy, xyxy_to_xywh
from ..dataset import Dataset
from ..hyp import Hyp
from ..letterbox import PADDING
from .warp import draw_tile, placement, transform_boxes, visible_boxes

FOCUSED_MEETING = 0.3  # of the usual distance from the centre, so that no tile is a sliver
MIN_PART = 0.01  # of an image's side: a tile that is out of view still needs a size
_UNIT_SQUARE = np.array([0.0, 0.0, 1.0, 1.0])
_BEFORE_MEETING = np.array([[1, 1], [0, 1], [1, 0], [0, 0]], bool)  # is a mosaic's tile left of that point, and above?
_GREY_AXIS = np.full((3, 3), 1 / 3)
_AROUND_GREY = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)


def colour_matrix(hue_turns: float, saturation: float, value: float) -> np.ndarray:
    """Return the 3x3 RGB matrix that turns hue about the grey axis and scales saturation and value.

    One pass with it takes a twelfth of the time of a round trip through HSV.
    """
    angle = 2 * math.pi * hue_turns
    chroma = math.cos(angle) * (np.eye(3) - _GREY_AXIS) + math.sin(angle) * _AROUND_GREY
    return value * (_GREY_AXIS + saturation * chroma)


def _parts_with_objects(boxes: Sequence[np.ndarray], room: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a part of each mosaic tile, (4, 4) xyxy, such that one of its objects, at random, comes into view.

    A tile shows `room`, (4, 2), from the corner of its part that lies at the meeting point. That and each tile's
    (n, 4) xyxy `boxes` are normalised.
    """
    chosen = np.array([rows[rng.integers(len(rows))] if len(rows) else _UNIT_SQUARE for rows in boxes])
    gap_to_meeting = np.where(_BEFORE_MEETING, 1 - chosen[:, 2:], chosen[:, :2])
    spare = room - (chosen[:, 2:] - chosen[:, :2])
    trimmed = (gap_to_meeting - spare * rng.random((4, 2))).clip(0, (1 - room).clip(0, 1 - MIN_PART))
    return np.concatenate([trimmed * ~_BEFORE_MEETING, 1 - trimmed * _BEFORE_MEETING], 1)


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
        limits = np.array([width, height, width, height])
        view = self._random_view(rng, width, height)
        labels = [self.dataset.targets(index) for index in sources]
        boxes = [xywh_to_xyxy(rows[:, 1:]) for rows in labels]
        matrices, parts = self._lay_out(sources, boxes, view, limits, rng)
        regions = transform_boxes(parts, matrices).round().clip(0, limits).astype(int)
        out.fill(PADDING)
        for tile, (index, region) in enumerate(zip(sources, regions.tolist(), strict=True)):
            if region[2] > region[0] and region[3] > region[1]:
                matrices[tile] = draw_tile(self.image(index), matrices[tile], parts[tile], region, out)
        tiles = np.repeat(np.arange(len(sources)), [len(rows) for rows in labels])
        visible, kept = visible_boxes(np.concatenate(boxes), matrices[tiles], parts[tiles], regions[tiles])
        return np.column_stack([np.concatenate(labels)[:, 0], xyxy_to_xywh(visible) / limits])[kept].astype(np.float32)

    def _lay_out(
        self,
        sources: Sequence[int],
        boxes: Sequence[np.ndarray],
        view: np.ndarray,
        limits: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the tiles' (n, 3, 3) matrices and (n, 4) parts: one in the middle, or four that meet at a point."""
        side, sizes = limits.max(), self.dataset.sizes[list(sources)]
        sizes = sizes * (side / sizes.max(1, keepdims=True))
        meeting = rng.uniform(-side / 2, side / 2, 2)
        parts = np.tile(_UNIT_SQUARE, (len(sources), 1))
        if len(sources) == 1:
            origins = -sizes / 2
        else:
            if self.hyp.mosaic_focus and rng.random() < self.hyp.mosaic_focus:
                meeting *= FOCUSED_MEETING
                seen = transform_boxes(limits * _UNIT_SQUARE, np.linalg.inv(view))
                room = np.where(_BEFORE_MEETING, meeting - seen[:2], seen[2:] - meeting) / sizes
                parts = _parts_with_objects(boxes, room, rng)
            origins = meeting - sizes * np.where(_BEFORE_MEETING, parts[:, 2:], parts[:, :2])
        return view @ [placement(*place) for place in np.hstack([sizes, origins]).tolist()], parts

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
            placement(mirror_x, mirror_y, *centre)
            @ np.array([[1, shear_x, 0], [shear_y, 1, 0], [0, 0, 1]])
            @ np.array([[cos, sin, 0], [-sin, cos, 0], [tilt_x * hyp.perspective, tilt_y * hyp.perspective, 1]])
        )
