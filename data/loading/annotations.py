"""What is known about a picture that the network sees, and the same for a batch, in tensors of only a few shapes.

A picture is made of tiles, each from one image. An origin is the row of `Dataset.vouched` that applies to that image.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...utils.columns import Target, Tile
from ..dataset import Dataset

MIN_TARGET_ROWS = 64
MAX_TILES = 8  # mixup blends two mosaics of four


class Annotations(NamedTuple):
    """Of one picture. Boxes are normalised to it."""

    labels: np.ndarray  # (n, 5) `Label` rows that are trained on
    sources: np.ndarray  # (n,) the image that each label came from
    ignored: np.ndarray  # (m, 5) `Label` rows that are neither objects nor background, such as crowds
    tile_boxes: np.ndarray  # (tiles, 4) xyxy
    tile_sources: np.ndarray  # (tiles,) the image that each tile shows

    def blended_with(self, other: "Annotations") -> "Annotations":
        return Annotations._make(np.concatenate(pair) for pair in zip(self, other, strict=True))


class Batch(NamedTuple):
    """Rows of zeros are padding. The last three are None where the dataset has no need of them."""

    images: Tensor  # (batch, height, width, 3) uint8 RGB
    targets: Tensor  # (n, 6): image, class, cx, cy, w, h, normalised
    ignored: Tensor | None = None  # (m, 6), laid out as targets
    origins: Tensor | None = None  # (n,) int64: the origin of each target
    tiles: Tensor | None = None  # (batch, MAX_TILES, 5) `Tile` rows

    def map(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        """Return the batch with `change` applied to each tensor."""
        return Batch._make(None if tensor is None else change(tensor) for tensor in self)

    def to(self, device: torch.device, non_blocking: bool = False) -> "Batch":
        return self.map(lambda tensor: tensor.to(device, non_blocking=non_blocking))


class Collator:
    """Joins pictures of a dataset into batches, which all have the same fields."""

    def __init__(self, dataset: Dataset) -> None:
        self._origins = dataset.origins
        self._has_ignored = not dataset.is_trained().all()

    def __call__(self, images: Tensor, pictures: Sequence[Annotations]) -> Batch:
        batch = Batch(images, stack_targets([picture.labels for picture in pictures]))
        if self._has_ignored:
            batch = batch._replace(ignored=stack_targets([picture.ignored for picture in pictures]))
        if self._origins is None:
            return batch

        sources = np.concatenate([picture.sources for picture in pictures])
        origins = np.zeros(len(batch.targets), np.int64)
        origins[: len(sources)] = self._origins[sources]
        tiles = np.zeros((len(pictures), MAX_TILES, Tile.COLUMNS), np.float32)
        for rows, picture in zip(tiles, pictures, strict=True):
            count = len(picture.tile_sources)
            rows[:count, Tile.BOX] = picture.tile_boxes
            rows[:count, Tile.ORIGIN] = self._origins[picture.tile_sources]
        return batch._replace(origins=torch.from_numpy(origins), tiles=torch.from_numpy(tiles))


def stack_targets(labels: Sequence[np.ndarray]) -> Tensor:
    """Join each image's (n, 5) labels into targets, padded to a power of two so that only a few shapes occur."""
    rows_per_image = [len(rows) for rows in labels]
    used = sum(rows_per_image)
    padded = MIN_TARGET_ROWS
    while padded < used:
        padded *= 2
    targets = np.zeros((padded, Target.COLUMNS), np.float32)
    targets[:used, Target.IMAGE] = np.repeat(np.arange(len(labels)), rows_per_image)
    targets[:used, Target.LABEL] = np.concatenate(labels)
    return torch.from_numpy(targets)
