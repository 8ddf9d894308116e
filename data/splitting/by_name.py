"""The held-out split of version 0.1.0, which its runs keep.

That version ranked each image by a hash of the seed and of its path below the root, the deepest folder that held all
the images. It held out the lowest fifth. Adding a folder could move the root, and so change every rank. But a
checkpoint also has the paths of a few held-out images, and from those the old root is found again. A file that is
shipped has the ranks of those images in place of their paths.
"""

import math
import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..dataset import Dataset
from .names import ROBOFLOW_MARK
from .signatures import HASH_BITS, hash_bytes

SHARE = 0.2
MAX_HELD_OUT = 5000
RANK_BITS = 56
MAX_SAMPLES = 6
MIN_SAMPLES = 4  # fewer would too often have low ranks under a wrong root
MAX_SAMPLE_RANK = 0.3 * 2**RANK_BITS  # the lowest fifth of a small dataset can reach further than a fifth of the range
MAX_POSSIBLE_RANK = 0.5 * 2**RANK_BITS  # even for a handful of images


class OldSplit(NamedTuple):
    is_old: np.ndarray  # (images,) bool: whether the run may have had the image
    is_held_out: np.ndarray  # (images,) bool
    is_exact: bool = True  # if not, only the images that are certain are held out


@dataclass(frozen=True)
class SplitByName:
    seed: int
    samples: Sequence[str] = ()  # the paths of evenly spaced held-out images, where they are known
    data: str | None = None  # the path of the run's dataset
    sample_ranks: Sequence[int] = ()  # in place of `samples`

    def without_paths(self) -> "SplitByName":
        """Return the split as it may be shipped. It has no ranks if the run's dataset had its own val split."""
        if not self.samples:
            return SplitByName(self.seed, sample_ranks=self.sample_ranks)
        samples = [_with_slashes(sample) for sample in self.samples]
        for root in _folders_above(samples):
            ranks = self._ranks(samples, root)
            if ranks.max() <= MAX_POSSIBLE_RANK:
                return SplitByName(self.seed, sample_ranks=ranks.tolist())
        return SplitByName(self.seed)

    def recover(self, dataset: Dataset, source: str) -> OldSplit | None:
        """Return the run's split of the dataset that was read from `source`, or None if that is not the run's."""
        paths = [_with_slashes(path) for path in dataset.paths.tolist()]
        has_objects = dataset.has_objects()
        if not self.samples:
            return self._recover_from_ranks(paths, has_objects)

        roots = list(self._possible_roots(paths))
        for root, samples in roots:
            split = self._exact_split(paths, has_objects, root, samples)
            if split:
                return split
        return self._certain_part(paths, roots, is_same_place=source == self.data)

    def _recover_from_ranks(self, paths: Sequence[str], has_objects: np.ndarray) -> OldSplit | None:
        """Folders that repeat the samples' names cannot be told apart, so each of them is split as the old one was."""
        splits = []
        for root, samples in self._roots_by_rank(paths):
            split = None
            if len(samples) == len(self.sample_ranks):
                split = self._exact_split(paths, has_objects, root, samples)
            split = split or self._certain_part(paths, [(root, samples)], is_same_place=False)
            splits.append(split or OldSplit(_is_under(paths, root), np.isin(paths, samples), is_exact=False))
        if not splits:
            return None
        is_old = np.any([split.is_old for split in splits], axis=0)
        is_trained = np.any([split.is_old & ~split.is_held_out for split in splits], axis=0)
        return OldSplit(is_old, is_old & ~is_trained, all(split.is_exact for split in splits))

    def _roots_by_rank(self, paths: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
        """Yield each folder below which at least half of the samples are found, with their paths."""
        if not self.sample_ranks:
            return
        found: defaultdict[str, dict[int, str]] = defaultdict(dict)
        for path in paths:
            root = path
            while root := root.rpartition("/")[0]:
                rank = self._rank(path, root)
                if rank in self.sample_ranks:
                    found[root][rank] = path
        for root, by_rank in found.items():
            samples = [by_rank[rank] for rank in self.sample_ranks if rank in by_rank]
            if len(samples) >= len(self.sample_ranks) / 2:
                yield root, samples

    def _possible_roots(self, paths: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
        """Yield each folder that can be the old root, the deepest first, with the samples' paths as they are now."""
        samples = [_with_slashes(sample) for sample in self.samples]
        for old_root in _folders_above(samples):
            names = tuple(sample[len(old_root) :] for sample in samples)
            root = _find_root(paths, names, old_root)
            if root:
                yield root, [root + name for name in names]

    def _exact_split(
        self, paths: Sequence[str], has_objects: np.ndarray, root: str, samples: list[str]
    ) -> OldSplit | None:
        """Split the images under `root`, or those in the samples' folders, and see if that gives these samples."""
        ranks = self._ranks(paths, root)
        sample_folders = {posixpath.dirname(sample) for sample in samples}
        in_sample_folder = np.array([posixpath.dirname(path) in sample_folders for path in paths])
        for is_old in (_is_under(paths, root), in_sample_folder):
            is_held_out = _lowest_ranks(ranks, is_old, has_objects)
            held_out = [paths[index] for index in np.flatnonzero(is_held_out).tolist()]
            if held_out and np.array_equal(self._ranks(evenly_spaced(held_out), root), self._ranks(samples, root)):
                return OldSplit(_is_under(paths, root), is_held_out)
        return None

    def _certain_part(
        self, paths: Sequence[str], roots: Sequence[tuple[str, list[str]]], is_same_place: bool
    ) -> OldSplit | None:
        """An image that ranks no higher than a sample was held out, or has been added since."""
        for root, samples in roots:
            highest = self._ranks(samples, root).max()
            if len(samples) >= MIN_SAMPLES and highest <= MAX_SAMPLE_RANK:
                is_old = _is_under(paths, root)
                return OldSplit(is_old, is_old & (self._ranks(paths, root) <= highest), is_exact=False)
        if not is_same_place:
            return None
        samples = [_with_slashes(sample) for sample in self.samples]
        return OldSplit(np.ones(len(paths), bool), np.isin(paths, samples), is_exact=False)

    def _ranks(self, paths: Sequence[str], root: str) -> np.ndarray:
        return np.array([self._rank(path, root) for path in paths])

    def _rank(self, path: str, root: str) -> int:
        name, _, _ = path[len(root) :].partition(ROBOFLOW_MARK)
        digest = hash_bytes(os.fsencode(f"{self.seed}/{name}"))
        return digest >> (HASH_BITS - RANK_BITS)


def evenly_spaced(paths: Sequence[str]) -> list[str]:
    """Return the samples that a checkpoint keeps of its val split's paths."""
    spacing = math.ceil(len(paths) / MAX_SAMPLES)
    return list(paths[::spacing])


def _lowest_ranks(ranks: np.ndarray, is_old: np.ndarray, has_objects: np.ndarray) -> np.ndarray:
    """Return which of the old images were held out. Labelled pictures set the limit, and backgrounds follow it."""
    picture_ranks = np.unique(ranks[is_old & has_objects])
    if len(picture_ranks) < 2:
        return np.zeros(len(ranks), bool)
    share = min(SHARE, MAX_HELD_OUT / is_old.sum())
    count = max(round(share * len(picture_ranks)), 1)
    return is_old & (ranks <= picture_ranks[count - 1])


def _folders_above(paths: Sequence[str]) -> Iterator[str]:
    """Yield the folders that hold all these paths, the deepest first."""
    folder = posixpath.commonpath([posixpath.dirname(path) for path in paths])
    while "/" in folder.rstrip("/"):
        yield folder
        folder = posixpath.dirname(folder)


def _find_root(paths: Sequence[str], names: tuple[str, ...], old_root: str) -> str | None:
    """Return the folder below which at least half of `names` are found. Of several, the most like `old_root` wins."""
    found: Counter[str] = Counter()
    for path in paths:
        if path.endswith(names):
            found.update(path.removesuffix(name) for name in names if path.endswith(name))
    roots = [root for root, count in found.items() if count >= len(names) / 2]

    def shared_ending(root: str) -> int:
        folder_pairs = zip(reversed(root.split("/")), reversed(old_root.split("/")), strict=False)
        return sum(1 for new, old in folder_pairs if new == old)

    return max(roots, key=shared_ending, default=None)


def _is_under(paths: Sequence[str], root: str) -> np.ndarray:
    return np.array([path.startswith(f"{root}/") for path in paths])


def _with_slashes(path: str) -> str:
    return path.replace(os.sep, "/")
