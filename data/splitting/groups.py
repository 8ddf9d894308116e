"""The groups of images that belong on one side of a split: copies, near copies and the frames of one video."""

import os
from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ..dataset import Dataset
from .names import ROBOFLOW_MARK, Series, original_name, place_in_series
from .signatures import Signatures
from .similarity import object_agreement, similar_pairs, unit_vectors

GROUPS_VERSION = 2  # raise it when the rules below change, because groups are cached


class Likeness(NamedTuple):
    """How alike two images must be to be joined."""

    correlation: float
    agreement: float  # the share of their objects that must agree
    iou: float  # at which two objects agree


# A resized copy correlates at 0.98 or more. Neighbouring frames of a video with a large moving object reach 0.8.
NEAR_COPY = Likeness(correlation=0.97, agreement=0.9, iou=0.3)
RELABELLED_COPY = Likeness(correlation=0.999, agreement=0.5, iou=0.3)
NEXT_FRAME = Likeness(correlation=0.8, agreement=0.3, iou=0.2)
FRAMES_AHEAD = 2  # so that one odd frame does not break a video in two
EMPTY_SCENE_CORRELATION = 0.95
MAX_FRAMES_BETWEEN_EMPTY_SCENES = 20
MIN_VIDEO_FRAMES = 5  # a shorter run of joined images may be only copies
MIN_SHARE_IN_RUNS = 0.5  # of a series, for all of it to count as one video


class Groups(NamedTuple):
    """Each image's group, (images,), at three levels. A group is a union of groups of the level before."""

    copies: np.ndarray  # files with the same bytes, and Roboflow's augmented copies
    near_copies: np.ndarray  # also resized and re-encoded copies, and frames that continue each other
    videos: np.ndarray  # also each whole series that is a video, by its names or by most of its frames


class _UnionFind:
    def __init__(self, count: int) -> None:
        self.parents = list(range(count))

    def find(self, item: int) -> int:
        parents = self.parents
        while parents[item] != item:
            parents[item] = parents[parents[item]]
            item = parents[item]
        return item

    def are_joined(self, first: int, second: int) -> bool:
        return self.find(first) == self.find(second)

    def join(self, items: Sequence[int]) -> None:
        for item in items[1:]:
            self.parents[self.find(item)] = self.find(items[0])

    def groups(self) -> np.ndarray:
        return np.array([self.find(item) for item in range(len(self.parents))])


def find_groups(dataset: Dataset, signatures: Signatures) -> Groups:
    paths = dataset.paths.tolist()
    joined = _UnionFind(len(paths))
    _join_copies(joined, paths, signatures.hashes)
    copies = joined.groups()

    vectors = unit_vectors(signatures.thumbnails)
    _join_near_copies(joined, dataset, vectors, signatures.hashes)
    all_series = _ordered_series(paths)
    is_empty = ~dataset.has_objects()
    for images in all_series.values():
        _join_moving_frames(joined, dataset, vectors, images)
        _join_between_empty_scenes(joined, is_empty, vectors, images)
    near_copies = joined.groups()

    for series, images in all_series.items():
        if series.is_video or (not series.is_photos and _is_mostly_continuous(near_copies[images])):
            joined.join(images)
    return Groups(copies, near_copies, joined.groups())


def _join_copies(joined: _UnionFind, paths: Sequence[str], hashes: np.ndarray) -> None:
    # A name such as `photo (2).jpg` proves nothing: Windows also gives it to different files that are renamed together.
    images_by_origin: dict[Hashable, list[int]] = defaultdict(list)
    for index, (path, content) in enumerate(zip(paths, hashes.tolist(), strict=True)):
        images_by_origin[content].append(index)
        if ROBOFLOW_MARK in os.path.basename(path):
            images_by_origin[os.path.dirname(path), original_name(path)].append(index)
    for images in images_by_origin.values():
        joined.join(images)


def _join_near_copies(joined: _UnionFind, dataset: Dataset, vectors: np.ndarray, hashes: np.ndarray) -> None:
    # Of files with the same bytes, one is enough. It is the one with the most labels.
    by_label_count = np.argsort(-np.diff(dataset.starts), kind="stable")
    _, first_of_each = np.unique(hashes[by_label_count], return_index=True)
    distinct = by_label_count[first_of_each]

    has_objects = dataset.has_objects()
    has_partner: set[int] = set()
    for pair in similar_pairs(vectors[distinct], NEAR_COPY.correlation):
        images = distinct[[pair.first, pair.second]].tolist()
        first, second = images
        if not joined.are_joined(first, second):
            likeness = RELABELLED_COPY if pair.correlation >= RELABELLED_COPY.correlation else NEAR_COPY
            unlabelled = {image for image in images if not has_objects[image]}
            # An unlabelled image joins only its best match, or an empty scene would join all the images of its camera.
            if unlabelled - has_partner or _objects_agree(dataset, first, second, likeness):
                joined.join(images)
        has_partner.update(images)


def _ordered_series(paths: Sequence[str]) -> dict[Series, list[int]]:
    """Return the images of each series, in the order of their numbers."""
    numbered_images = defaultdict(list)
    for index, path in enumerate(paths):
        place = place_in_series(path)
        if place:
            series, number = place
            numbered_images[series].append((number, index))
    ordered = {}
    for series, images in numbered_images.items():
        if len(images) > 1:
            ordered[series] = [index for _, index in sorted(images)]
    return ordered


def _join_moving_frames(joined: _UnionFind, dataset: Dataset, vectors: np.ndarray, images: list[int]) -> None:
    """Join the neighbours in a series that look alike, and whose objects have moved only a little."""
    for distance in range(1, FRAMES_AHEAD + 1):
        correlations = _correlations_ahead(vectors[images], distance)
        for start in np.flatnonzero(correlations >= NEXT_FRAME.correlation):
            first = images[start]
            second = images[start + distance]
            if not joined.are_joined(first, second) and _objects_agree(dataset, first, second, NEXT_FRAME):
                joined.join([first, second])


def _join_between_empty_scenes(
    joined: _UnionFind, is_empty: np.ndarray, vectors: np.ndarray, images: list[int]
) -> None:
    """A fixed camera shows the same empty scene before and after something passes. Join all that lies between."""
    places = np.flatnonzero(is_empty[images])
    empty_scenes = vectors[np.take(images, places)]
    is_same_scene = _correlations_ahead(empty_scenes, distance=1) >= EMPTY_SCENE_CORRELATION
    is_near = np.diff(places) <= MAX_FRAMES_BETWEEN_EMPTY_SCENES
    for index in np.flatnonzero(is_same_scene & is_near):
        joined.join(images[places[index] : places[index + 1] + 1])


def _is_mostly_continuous(groups: np.ndarray) -> bool:
    """Tell from the groups of a series, in order, whether it is a video in which fast motion breaks a few links."""
    run_lengths = np.array([len(list(run)) for _, run in groupby(groups.tolist())])
    in_long_runs = run_lengths[run_lengths >= MIN_VIDEO_FRAMES].sum()
    return in_long_runs >= MIN_SHARE_IN_RUNS * len(groups)


def _correlations_ahead(vectors: np.ndarray, distance: int) -> np.ndarray:
    return (vectors[:-distance] * vectors[distance:]).sum(axis=1)


def _objects_agree(dataset: Dataset, first: int, second: int, likeness: Likeness) -> bool:
    agreement = object_agreement(dataset.targets(first), dataset.targets(second), likeness.iou)
    return agreement >= likeness.agreement
