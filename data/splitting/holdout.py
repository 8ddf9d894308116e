"""Holding out a share of the images for validation, where a dataset has no val split.

Each group of copies has a rank from 0 to 1, which comes from the bytes of one of its files. Ranks below 0.2 are held
out. So an image's side depends on neither a seed, nor its name, nor unrelated files. The exceptions make a small
dataset usable, and keep an image on the side on which the weights have seen it.
"""

import hashlib
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ...utils.console import log
from ..dataset import Dataset
from ..files.scan_cache import Fields, cached
from .balance import MIN_FACTOR, Balancer
from .by_name import OldSplit
from .groups import GROUPS_VERSION, MIN_VIDEO_FRAMES, Groups, find_groups
from .names import natural_key
from .record import Sides, SplitRecord, image_keys
from .signatures import Signatures, read_signatures

HELD_OUT_SHARE = 0.2
MAX_HELD_OUT = 5000  # a larger dataset gets a smaller share
MIN_SHARE_FOUND = 0.5  # of the recorded held-out images, for a dataset to count as the run's

# The two groups that take the images whose side the weights have settled.
_TRAINED_GROUP = -2
_HELD_OUT_GROUP = -1


@dataclass(frozen=True)
class _Images:
    """A dataset without a val split, and what has been computed from its images."""

    dataset: Dataset
    signatures: Signatures
    groups: Groups
    keys: np.ndarray  # (images, 3), as `record` defines them

    @property
    def share(self) -> float:
        return min(HELD_OUT_SHARE, MAX_HELD_OUT / len(self.dataset))

    def count_labelled(self, is_chosen: np.ndarray) -> int:
        return int(np.count_nonzero(is_chosen & self.dataset.has_objects()))


def hold_out_for_training(dataset: Dataset, source: str, record: SplitRecord, resuming: bool) -> np.ndarray:
    """Return (images,) bool: whether a run holds an image out. The split is added to the starting weights' `record`."""
    old_split = _old_split(dataset, source, record)
    if old_split and resuming:
        return old_split.is_held_out
    images = _analyse(dataset, source)
    sides = record.recognise(images.keys)
    if old_split:
        sides = _sides_of_old_split(images, old_split)
    is_held_out = _choose(images, _with_ancestor(images, sides, source, record))
    record.add_run(trained=images.keys[~is_held_out], held_out=images.keys[is_held_out])
    return is_held_out


def hold_out_for_scoring(dataset: Dataset, source: str, record: SplitRecord) -> np.ndarray:
    """Return (images,) bool: the images that the run held out. In another dataset, those that it would hold out."""
    old_split = _old_split(dataset, source, record)
    if old_split:
        return old_split.is_held_out
    images = _analyse(dataset, source)
    sides = record.recognise(images.keys)
    if images.count_labelled(sides.held_out) and sides.held_out.sum() >= MIN_SHARE_FOUND * len(record.held_out):
        return sides.held_out
    return _choose(images, _with_ancestor(images, sides, source, record))


def _old_split(dataset: Dataset, source: str, record: SplitRecord) -> OldSplit | None:
    if record.by_name is None:
        return None
    split = record.by_name.recover(dataset, source)
    if split and not split.is_exact:
        log.warning(
            f"{source} has changed since version 0.1.0 trained these weights, and that version did not record its "
            f"split. The {split.is_held_out.sum():,} images that it certainly did not train on are held out"
        )
    return split


def _with_ancestor(images: _Images, sides: Sides, source: str, record: SplitRecord) -> Sides:
    """Give the images that the later runs do not know the sides that they had in a run of version 0.1.0."""
    old_split = record.ancestor.recover(images.dataset, source) if record.ancestor else None
    if not old_split:
        return sides
    old_sides = _sides_of_old_split(images, old_split)
    is_unknown = ~sides.trained & ~sides.held_out
    return Sides(sides.trained | (is_unknown & old_sides.trained), sides.held_out | (is_unknown & old_sides.held_out))


def _analyse(dataset: Dataset, source: str) -> _Images:
    signatures = read_signatures(dataset.paths.tolist(), f"{source} train")

    def compute() -> Fields:
        groups = find_groups(dataset, signatures)
        return {"groups": np.stack(groups), "keys": image_keys(dataset, signatures, groups.near_copies)}

    inputs = hashlib.sha256()
    for array in (dataset.paths, dataset.starts, dataset.labels, dataset.kinds, signatures.hashes):
        inputs.update(array.tobytes())
    fields = cached(f"groups {source}", [], compute, settings=[GROUPS_VERSION, inputs.hexdigest()])
    return _Images(dataset, signatures, Groups(*fields["groups"]), fields["keys"])


def _sides_of_old_split(images: _Images, old_split: OldSplit) -> Sides:
    """Version 0.1.0 held out copies of images that it trained on. They count as trained on, if others are left."""
    trained = old_split.is_old & ~old_split.is_held_out
    for groups in (images.groups.near_copies, images.groups.copies):
        has_trained_copy = np.isin(groups, groups[trained])
        held_out = old_split.is_held_out & ~has_trained_copy
        if images.count_labelled(held_out):
            break
    return Sides(old_split.is_old & ~held_out, held_out)


def _choose(images: _Images, sides: Sides) -> np.ndarray:
    """Hold out whole videos if that gives enough images, and otherwise the last frames of each."""
    groups = images.groups
    ranks = _ranks_by_content(images.signatures)
    is_held_out = _hold_out_groups(images, sides, groups.videos, ranks)

    enough = MIN_FACTOR * images.share * np.count_nonzero(images.dataset.has_objects())
    video_sizes = np.bincount(groups.videos)
    is_frame = video_sizes[groups.videos] >= MIN_VIDEO_FRAMES
    is_cut = False
    for parts in (groups.near_copies, groups.copies):
        if is_frame.any() and images.count_labelled(is_held_out) < enough:
            cut_groups = np.where(is_frame, parts, groups.videos)
            cut_ranks = np.where(is_frame, _ranks_by_time(images), ranks)
            after_cutting = _hold_out_groups(images, sides, cut_groups, cut_ranks)
            if images.count_labelled(after_cutting) > images.count_labelled(is_held_out):
                is_held_out = after_cutting
                is_cut = True
    if is_cut:
        log.warning(
            "the images are frames of too few videos to hold out a whole one, so the last frames are held out. Expect "
            "lower scores on a new video"
        )

    if not images.count_labelled(is_held_out):  # every image is the only one of some class
        is_held_out = _hold_out_groups(images, sides, groups.videos, ranks, keep_classes=False)
    return is_held_out


def _hold_out_groups(
    images: _Images, sides: Sides, groups: np.ndarray, ranks: np.ndarray, keep_classes: bool = True
) -> np.ndarray:
    """Return which images are held out, given each image's group and rank."""
    # A known image keeps its side. A new one follows the known images of its group, and those in train come first.
    is_trained = sides.trained | (np.isin(groups, groups[sides.trained]) & ~sides.held_out)
    is_held = np.isin(groups, groups[sides.held_out])
    groups = np.select([is_trained, is_held], [_TRAINED_GROUP, _HELD_OUT_GROUP], default=groups)

    # A group has the rank of its largest image, which is likely to be the original. So adding copies changes nothing.
    signatures = images.signatures
    pixel_counts = images.dataset.sizes.prod(axis=1, dtype=np.int64)
    largest_first = np.lexsort([signatures.hashes, -signatures.file_sizes, -pixel_counts])
    group_ids, first_members = np.unique(groups[largest_first], return_index=True)
    group_ranks = ranks[largest_first[first_members]]

    is_movable = group_ids >= 0
    starts_held = np.where(is_movable, group_ranks < images.share, group_ids == _HELD_OUT_GROUP)
    numbered_groups = np.searchsorted(group_ids, groups)
    balancer = Balancer(images.dataset, numbered_groups, group_ranks, starts_held, is_movable)
    balancer.balance(images.share, keep_classes)
    return balancer.is_held[numbered_groups]


def _ranks_by_content(signatures: Signatures) -> np.ndarray:
    """Use the lower half of each hash, because the upper half chooses among a group's images of the same size."""
    return signatures.hashes.astype(np.uint32) / 2**32


def _ranks_by_time(images: _Images) -> np.ndarray:
    """Rank each image by the share of its video that comes after it."""
    paths = images.dataset.paths.tolist()
    frames_by_video = defaultdict(list)
    for index in sorted(range(len(paths)), key=lambda index: natural_key(paths[index]), reverse=True):
        frames_by_video[images.groups.videos[index]].append(index)
    ranks = np.zeros(len(paths))
    for frames in frames_by_video.values():
        ranks[frames] = np.arange(len(frames)) / len(frames)
    return ranks
