"""Which images make each training batch. All follows from (seed, epoch, batch), so a position is all the state."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..dataset import Dataset, Kind
from ..letterbox import padded_size, scaled_size

POOL_SIZE = 64  # images that share their mosaic partners, and so are decoded once and not four times


class BatchPlan(NamedTuple):
    """One rank's part of a batch."""

    keys: list[tuple[int, int, int]]  # each picture's random key: seed, epoch, position in the epoch
    sources: np.ndarray  # (pictures, 8) image indices: its own, then partners for mosaic and mixup
    canvas: tuple[int, int]  # width, height
    mosaic: bool


def rare_class_weights(counts: np.ndarray, cap: float = 5.0) -> np.ndarray:
    """Return a weight a class: the square root of how much rarer it is than the commonest, at most `cap`."""
    return np.where(counts > 0, np.sqrt(counts.max() / np.maximum(counts, 1)), 1).clip(1, cap)


def image_probabilities(dataset: Dataset) -> np.ndarray:
    """Return each image's chance of being drawn: by its rarest class. Backgrounds keep their share of the dataset."""
    objects = dataset.kinds == Kind.OBJECT
    label_weights = rare_class_weights(dataset.class_counts())[dataset.labels[objects, 0].astype(int)]
    weights = np.zeros(len(dataset))
    np.maximum.at(weights, dataset.image_of_row()[objects], label_weights)
    weights[weights == 0] = weights[weights > 0].mean()
    return weights / weights.sum()


@dataclass(frozen=True)
class Sampler:
    """Plans batches of `batch_size` images in all, of which this rank takes every `ranks`-th."""

    dataset: Dataset
    batch_size: int
    imgsz: int
    stride: int
    seed: int = 0
    mosaic_epochs: int = 0
    rect: bool = False
    multi_scale: bool = False
    image_weights: bool = False
    rank: int = 0
    ranks: int = 1

    def __len__(self) -> int:
        """The number of batches in an epoch."""
        return -(-len(self.dataset) // self.batch_size)

    def pools(self, epoch: int, first_batch: int = 0) -> Iterator[list[BatchPlan]]:
        """Yield an epoch's batches from `first_batch` on, in groups that draw on the same images."""
        rng = np.random.default_rng([self.seed, epoch])
        batches = self._batches(rng)
        zooms = rng.uniform(0.5, 1.5, len(batches)) if self.multi_scale else np.ones(len(batches))
        positions = np.arange(batches.size).reshape(batches.shape)[:, self.rank :: self.ranks]
        pool_batches = max(POOL_SIZE * self.ranks // self.batch_size, 1)
        for numbers in np.array_split(np.arange(len(batches)), max(len(batches) // pool_batches, 1)):
            own = batches[numbers, self.rank :: self.ranks]
            partners = [rng.permutation(own.ravel()).reshape(own.shape) for _ in range(7)]
            plans = [
                BatchPlan(
                    [(self.seed, epoch, position) for position in positions[number].tolist()],
                    sources,
                    self._canvas(batches[number], max(round(self.imgsz * zooms[number]), 2 * self.stride)),
                    epoch < self.mosaic_epochs and not self.rect,
                )
                for number, sources in zip(numbers, np.stack([own, *partners], -1), strict=True)
                if number >= first_batch
            ]
            if plans:
                yield plans

    def _batches(self, rng: np.random.Generator) -> np.ndarray:
        """Return (batches, batch_size) image indices. Repeats fill the last batch, as a tiny one upsets BatchNorm."""
        count, total = len(self.dataset), len(self) * self.batch_size
        if self.image_weights:
            # Evenly spaced draws give each image its due, where independent ones would miss a third of them.
            shuffled = rng.permutation(count)
            edges = image_probabilities(self.dataset)[shuffled].cumsum()
            drawn = np.searchsorted(edges, (np.arange(total) + rng.random()) / total).clip(max=count - 1)
            order = rng.permutation(shuffled[drawn])
        else:
            order = np.resize(rng.permutation(count), total)
        if not self.rect:
            return order.reshape(-1, self.batch_size)
        widths, heights = self.dataset.sizes[order].T
        return rng.permutation(order[np.argsort(widths / heights, kind="stable")].reshape(-1, self.batch_size))

    def _canvas(self, images: np.ndarray, side: int) -> tuple[int, int]:
        sizes = [scaled_size(size, (side, side)) for size in self.dataset.sizes[images].tolist()] if self.rect else []
        width, height = np.max(sizes, 0) if sizes else (side, side)
        return padded_size((width, height), self.stride)
