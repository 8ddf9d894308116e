"""Running the network on the tiles of large images, and pooling their boxes as if it had seen each image at once.

Each window keeps only the boxes that it owns, which drops the pieces of objects on its seams. What is left of an
object in several windows is the same whole box, of which suppression keeps one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from ...data.letterbox import Letterbox, padded_size
from ...data.loading.loader import empty_images
from ...data.tiling import Window, windows_of
from ...utils.boxes import xywh_to_xyxy, xyxy_to_xywh
from ...utils.columns import Decoded
from ...utils.nms import Suppression
from ..backends.multi import DetectMultiBackend

if TYPE_CHECKING:
    from .inference import FindCandidates

CANDIDATES_PER_DETECTION = 100  # kept per image, for each detection that `max_det` allows


@dataclass(frozen=True)
class Tiling:
    """How images are cut up. Only one batch of tiles exists at a time, and the pool of boxes has a limit."""

    size: tuple[int, int]  # a tile's width and height
    stride: int
    batch_size: int  # in tiles
    is_fixed: bool = False  # whether the network takes no size but `size`, as a static export does
    stretch: bool = False  # whether a window of another shape is stretched to `size`

    @classmethod
    def of(
        cls, backend: DetectMultiBackend, tile: bool | None, size: tuple[int, int], batch_size: int, stretch: bool
    ) -> "Tiling | None":
        """Return how a model is run, which is None for whole images. Unless `tile` says, it is as it was trained."""
        if tile is None:
            tile = backend.tile
        if not tile:
            return None
        is_fixed = backend.input_size is not None
        return cls(backend.input_size or size, backend.stride, batch_size, is_fixed, stretch)

    def candidates(self, network: "FindCandidates", images: Tensor, suppression: Suppression) -> tuple[Tensor, Tensor]:
        """Return what `network` would for (batch, height, width, 3) uint8 RGB, of any size."""
        found = [self._in_image(network, image, suppression) for image in images.numpy()]
        image_indices = np.repeat(np.arange(len(found)), [len(rows) for rows in found])
        return torch.from_numpy(image_indices), torch.from_numpy(np.concatenate(found))

    def _in_image(self, network: "FindCandidates", image: np.ndarray, suppression: Suppression) -> np.ndarray:
        height, width, _ = image.shape
        limit = CANDIDATES_PER_DETECTION * suppression.max_det
        pool: list[np.ndarray] = []
        for letterbox, windows in self._batches(windows_of((width, height), self.size)):
            canvases = empty_images(len(windows), letterbox.canvas)
            for window, canvas in zip(windows, canvases.numpy(), strict=True):
                letterbox.draw(window.cut(image), canvas)
            tile_indices, decoded = (tensor.cpu() for tensor in network(canvases, suppression.min_conf))
            for index, window in enumerate(windows):
                pool.append(_owned_rows(decoded[tile_indices == index].numpy(), letterbox, window))
            if sum(map(len, pool)) > 2 * limit:
                pool = [_most_confident(np.concatenate(pool), limit, suppression.classes)]
        return _most_confident(np.concatenate(pool), limit, suppression.classes)

    def _batches(self, windows: Sequence[Window]) -> Iterator[tuple[Letterbox, list[Window]]]:
        for letterbox, group in groupby(windows, self._letterbox):
            alike = list(group)
            for start in range(0, len(alike), self.batch_size):
                yield letterbox, alike[start : start + self.batch_size]

    def _letterbox(self, window: Window) -> Letterbox:
        if self.stretch:
            return Letterbox(window.size, self.size, self.size)
        canvas = self.size if self.is_fixed else padded_size(window.scaled, self.stride)
        return Letterbox(window.size, window.scaled, canvas)


def _owned_rows(decoded: np.ndarray, letterbox: Letterbox, window: Window) -> np.ndarray:
    """Map a tile's `Decoded` rows from its canvas into the image, and return those that its window owns."""
    left, top, _, _ = window.box
    boxes = letterbox.to_original(xywh_to_xyxy(decoded[:, Decoded.BOX])) + np.array([left, top, left, top])
    is_owned = window.owns(boxes)
    owned = decoded[is_owned]
    owned[:, Decoded.BOX] = xyxy_to_xywh(boxes[is_owned])
    return owned


def _most_confident(decoded: np.ndarray, count: int, classes: Sequence[int] | None) -> np.ndarray:
    """Return the `count` rows with the best confidence in one of the `classes`, or in any, in their given order."""
    if len(decoded) <= count:
        return decoded
    confidences = decoded[:, Decoded.OBJECTNESS]
    class_scores = decoded[:, Decoded.CLASSES]
    if class_scores.shape[1] > 1:  # a one-class network never trains its class score
        wanted = class_scores if classes is None else class_scores[:, list(classes)]
        confidences = confidences * wanted.max(axis=1, initial=0)
    best = np.argsort(-confidences, kind="stable")[:count]
    return decoded[np.sort(best)]
