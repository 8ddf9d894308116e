"""Refuse pictures that detect.py has drawn on. A network trained on them learns to find the painted boxes.

They are known by their pixels: a line in the class's colour just inside each labelled box. So it does not matter where
the files are, what they are called, or which version wrote them.
"""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress
from typing import NamedTuple

import cv2
import numpy as np

from ...utils.columns import Label
from ...utils.errors import InputError
from ..dataset import Dataset
from ..files.paths import stem
from ..files.scan_cache import cached
from ..images import read_image

_SAMPLED_FOLDERS = 8
_SAMPLED_IMAGES = 16  # in all
_SAMPLED_PIXELS = 50_000_000  # in all, but each folder gets `_ENOUGH_PICTURES`
_ENOUGH_PICTURES = 2  # one could be chance
_SAMPLED_BOXES = 10  # per image, the largest
_OUTLINED_SHARE = 0.3  # of those boxes; in a crowd they hide each other's lines
_SHORTEST_SIDE = 5
_OUTSIDE_PIXELS = 3  # JPEG smears a line's colour over its neighbours
_LINE_SHARE = 0.6  # other boxes and their labels cover some of a line
# JPEG keeps a thin line's brightness, but only a part of its colour.
_LUMA_TOLERANCE = 10
_CHROMA_RATIO = 0.8


class _Likeness(NamedTuple):
    """How some pixels compare with a colour."""

    luma_share: float  # the share that is as bright as the colour
    chroma_distance: float  # the median


class _Picture(NamedTuple):
    path: str
    labels: np.ndarray  # (n, 5)


def refuse_drawn_pictures(dataset: Dataset, key: str) -> None:
    """Look at a few of each folder's images, and raise InputError if they have their boxes painted in."""
    samples = _samples(dataset)
    pictures = [picture for sample in samples for picture in sample]
    if not pictures:
        return
    files = [picture.path for picture in pictures]
    labels = [picture.labels.tolist() for picture in pictures]
    drawn = cached(f"drawn {key}", files, lambda: {"file": _first_drawn(samples)}, labels)["file"]
    if drawn:
        raise InputError(
            f"{drawn}: has its boxes painted in by detect.py, so a network would learn to find the paint. Use the "
            "original images: run `detect.py --save-dataset yolo`, and give --data the `dataset` folder that it "
            "writes. Or put the labels of `detect.py --save-txt --nosave` beside the original images"
        )


def _samples(dataset: Dataset) -> list[list[_Picture]]:
    """Return some images, with the labels that would be drawn on them, for each of some folders."""
    folders = _label_owners(dataset)
    chosen = [folders[position] for position in _evenly_spaced(len(folders), _SAMPLED_FOLDERS)]
    samples = []
    for owners in chosen:
        indices = list(owners)
        mean_pixels = dataset.sizes[indices].prod(1, dtype=float).mean()
        affordable = min(_SAMPLED_IMAGES, int(_SAMPLED_PIXELS / mean_pixels))
        count = max(affordable // len(chosen), _ENOUGH_PICTURES)
        sample = []
        for position in _evenly_spaced(len(indices), count):
            index = indices[position]
            sample.append(_Picture(str(dataset.paths[index]), _largest_labels(dataset, owners[index])))
        samples.append(sample)
    return samples


def _label_owners(dataset: Dataset) -> list[dict[int, int]]:
    """Map, for each folder, its labelled images to themselves.

    In a folder with none, an image maps to a labelled one of the same name: a run keeps its drawn pictures beside the
    dataset that it saves.
    """
    has_labels = (np.diff(dataset.starts) > 0).tolist()
    if not any(has_labels):
        return []
    paths = dataset.paths.tolist()
    by_folder = defaultdict(list)
    for index, path in enumerate(paths):
        by_folder[path.rpartition(os.sep)[0]].append(index)

    def name_of(index: int) -> str:
        return stem(os.path.basename(paths[index]))

    labelled_by_name: dict[str, int] = {}
    folders = []
    for indices in by_folder.values():
        owners = {index: index for index in indices if has_labels[index]}
        if not owners:
            if not labelled_by_name:
                labelled_by_name = {name_of(index): index for index in compress(range(len(paths)), has_labels)}
            owners = {
                index: labelled_by_name[name_of(index)] for index in indices if name_of(index) in labelled_by_name
            }
        if owners:
            folders.append(owners)
    return folders


def _evenly_spaced(length: int, count: int) -> list[int]:
    return np.linspace(0, length - 1, min(length, count)).round().astype(int).tolist()


def _largest_labels(dataset: Dataset, index: int) -> np.ndarray:
    labels = dataset.labels[dataset.rows(index)]
    shortest_sides = labels[:, Label.SIZE].min(1)
    return labels[np.argsort(-shortest_sides, kind="stable")[:_SAMPLED_BOXES]]


def _first_drawn(samples: Sequence[Sequence[_Picture]]) -> str:
    """Return a drawn picture from the first folder that has enough of them, or ""."""
    for sample in samples:
        drawn = []
        for path, labels in sample:
            with suppress(InputError):  # whoever needs the pixels reports it
                if _is_drawn(read_image(path), labels):
                    drawn.append(path)
        if len(drawn) >= min(_ENOUGH_PICTURES, len(sample)):
            return drawn[0]
    return ""


def _is_drawn(image: np.ndarray, labels: np.ndarray) -> bool:
    """Say whether an RGB image has the outlines of its (n, 5) labels."""
    from ...utils.plotting.drawing import class_colour  # not needed once the answer is cached

    height, width = image.shape[:2]
    is_outlined: dict[tuple[int, ...], bool] = {}  # a box with several classes is drawn in the colour of one
    for label in labels.astype(float):
        centre = label[Label.CENTRE] * (width, height)
        sides = label[Label.SIZE] * (width, height)
        if sides.min() < _SHORTEST_SIDE:
            continue
        corners = np.concatenate([centre - sides / 2, centre + sides / 2])
        box = tuple(corners.round().astype(int).tolist())
        if not is_outlined.get(box):
            is_outlined[box] = _has_outline(image, box, class_colour(int(label[Label.CLASS])))
    return sum(is_outlined.values()) > _OUTLINED_SHARE * len(is_outlined)


def _has_outline(image: np.ndarray, box: Sequence[int], colour: Sequence[int]) -> bool:
    """Say whether a box's edge has this colour, unlike both its surroundings and its middle."""
    line = _likeness(_ring(image, box, depth=0), colour)
    if line.luma_share < _LINE_SHARE:
        return False
    outside = _likeness(_ring(image, box, depth=-_OUTSIDE_PIXELS), colour)
    if line.chroma_distance >= _CHROMA_RATIO * outside.chroma_distance:
        return False
    left, top, right, bottom = box
    half_side = (min(right - left, bottom - top) - 1) // 2
    middle = _likeness(_ring(image, box, depth=half_side), colour)
    return middle.luma_share < _LINE_SHARE or line.chroma_distance < _CHROMA_RATIO * middle.chroma_distance


def _ring(image: np.ndarray, box: Sequence[int], depth: int) -> np.ndarray:
    """Return the (n, 3) pixels along a box's sides, `depth` pixels inside it, as far as the image has them."""
    height, width = image.shape[:2]
    left, top, right, bottom = box
    columns = slice(max(left + depth, 0), right - depth)
    rows = slice(max(top + depth, 0), bottom - depth)
    sides = [image[y, columns] for y in (top + depth, bottom - 1 - depth) if 0 <= y < height]
    sides += [image[rows, x] for x in (left + depth, right - 1 - depth) if 0 <= x < width]
    return np.concatenate([np.zeros((0, 3), np.uint8), *sides])


def _likeness(pixels: np.ndarray, colour: Sequence[int]) -> _Likeness:
    if not len(pixels):  # a box that fills the image has no surroundings, so it proves nothing
        return _Likeness(luma_share=0, chroma_distance=0)
    luma, red_chroma, blue_chroma = (_as_ycrcb(pixels) - _as_ycrcb(np.array([colour], np.uint8))).T
    return _Likeness(
        luma_share=float(np.mean(np.abs(luma) <= _LUMA_TOLERANCE)),
        chroma_distance=float(np.median(np.hypot(red_chroma, blue_chroma))),
    )


def _as_ycrcb(pixels: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(pixels[None], cv2.COLOR_RGB2YCrCb)[0].astype(float)
