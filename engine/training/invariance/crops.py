"""A sample of a dataset's objects as small pictures, and the features that describe them."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ....data.dataset import Dataset
from ....data.loading.augment import colour_matrix
from ....data.loading.image_cache import Images
from ....utils.columns import Label
from ....utils.process import usable_cores

# A class gives an equal share of TARGET_OBJECTS, within these limits.
TARGET_OBJECTS = 3000
MIN_PER_CLASS = 32
MAX_PER_CLASS = 160
MAX_CLASSES = 500  # the commonest
MAX_THREADS = 8

CROP_SIDE = 24
CONTEXT = 1.25  # a crop's size, in sizes of its box
BOX_JITTER = 0.06  # of a box's size
EDGE_CELL = 4  # pixels
EDGE_DIRECTIONS = 8
COLOUR_CELL = 6
FEATURE_BATCH = 256


class Cutout(NamedTuple):
    """One row of `Crops`."""

    pixels: np.ndarray  # (CROP_SIDE, CROP_SIDE, 3) uint8
    centre: np.ndarray
    size: np.ndarray


class Features(NamedTuple):
    """Descriptions of n objects, each (n, length). The probe weighs them equally."""

    edges: Tensor
    colours: Tensor
    sizes: Tensor
    places: Tensor


@dataclass(frozen=True)
class Crops:
    """n objects, and changes to them that stand for the augmentations."""

    pixels: Tensor  # (n, 3, CROP_SIDE, CROP_SIDE) RGB in 0..1
    centres: Tensor  # (n, 2): x, y as shares of the image's sides
    sizes: Tensor  # (n, 2): width, height as shares of the image's longer side
    classes: Tensor  # (n, classes) bool, multi-hot, for the classes in `class_indices`
    class_indices: list[int]

    def flipped_left_right(self) -> "Crops":
        x, y = self.centres.unbind(1)
        return replace(self, pixels=self.pixels.flip(-1), centres=torch.stack([1 - x, y], 1))

    def flipped_up_down(self) -> "Crops":
        x, y = self.centres.unbind(1)
        return replace(self, pixels=self.pixels.flip(-2), centres=torch.stack([x, 1 - y], 1))

    def recoloured(self, hue: float, saturation: float, value: float) -> "Crops":
        """Change each crop's colours at random, by up to these amounts either way."""
        changes = self._draws(3) * (hue, saturation, value)
        matrices = []
        for hue_shift, saturation_change, value_change in changes:
            matrices.append(colour_matrix(hue_shift, 1 + saturation_change, 1 + value_change))
        pixels = torch.from_numpy(np.stack(matrices)).float() @ self.pixels.flatten(2)
        return replace(self, pixels=pixels.clamp(0, 1).view_as(self.pixels))

    def zoomed(self, scale: float) -> "Crops":
        """Change each object's size at random, by up to this share either way."""
        zooms = torch.from_numpy(1 + self._draws(1) * scale).float()
        return replace(self, sizes=self.sizes * zooms)

    def features(self) -> Features:
        edges = torch.cat([_edge_histograms(batch) for batch in self.pixels.split(FEATURE_BATCH)])
        colours = functional.avg_pool2d(self.pixels, COLOUR_CELL).flatten(1)
        return Features(edges, colours, self.sizes.log(), self.centres)

    def _draws(self, count: int) -> np.ndarray:
        """Return (n, count) numbers in -1..1. They are always the same, so the decision depends on the data alone."""
        return np.random.default_rng([1, count]).uniform(-1, 1, (len(self.pixels), count))


def _edge_histograms(pixels: Tensor) -> Tensor:
    """Return how strongly each cell of each crop rises in each direction, as in HOG, scaled to length 1."""
    padded = functional.pad(pixels, (1, 1, 1, 1), mode="replicate")
    rightward = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]
    downward = padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
    slopes = []
    for direction in range(EDGE_DIRECTIONS):
        angle = 2 * math.pi * direction / EDGE_DIRECTIONS
        slope = rightward * math.cos(angle) + downward * math.sin(angle)
        slopes.append(slope.relu_().sum(1))
    histograms = functional.avg_pool2d(torch.stack(slopes, 1), EDGE_CELL)
    return functional.normalize(histograms.flatten(1))


def sample_crops(dataset: Dataset, images: Images) -> Crops:
    """Cut out some objects of each class. `images` has the pictures of `dataset`, in the same order."""
    counts = dataset.class_counts()
    commonest = np.argsort(-counts, kind="stable")[:MAX_CLASSES]
    class_indices = np.sort(commonest[counts[commonest] > 0])
    object_of_row = dataset.opens_object().cumsum()
    rows = _sample_rows(dataset, class_indices)
    objects, first = np.unique(object_of_row[rows], return_index=True)
    rows = rows[first]

    classes = np.zeros((len(rows), len(class_indices)), bool)
    class_of_row = dataset.class_of_row()
    labels = np.isin(object_of_row, objects) & np.isin(class_of_row, class_indices)
    object_positions = objects.searchsorted(object_of_row[labels])
    class_positions = class_indices.searchsorted(class_of_row[labels])
    classes[object_positions, class_positions] = True

    image_indices = dataset.image_of_row()[rows]
    boxes = dataset.labels[rows, Label.BOX]

    def cutouts_of(index: int) -> list[Cutout]:
        return cut_out(images[index], boxes[image_indices == index], seed=index)

    cutouts = map_in_threads(cutouts_of, np.unique(image_indices))
    return join_cutouts(cutouts, classes, class_indices.tolist())


def _sample_rows(dataset: Dataset, class_indices: np.ndarray) -> np.ndarray:
    """Return label rows of these classes. All classes draw on one random order of the images, so few are decoded."""
    quota = np.clip(TARGET_OBJECTS // len(class_indices), MIN_PER_CLASS, MAX_PER_CLASS)
    rank_of_image = np.random.default_rng(0).permutation(len(dataset))
    rows = np.flatnonzero(dataset.is_trained())
    rows = rows[np.argsort(rank_of_image[dataset.image_of_row()[rows]], kind="stable")]
    classes = dataset.class_of_row()[rows]
    return np.concatenate([rows[classes == index][:quota] for index in class_indices])


def map_in_threads(cut: Callable[[int], list[Cutout]], indices: np.ndarray) -> list[Cutout]:
    """Return the cutouts of all the indices, in order. Threads help because the images may need decoding."""
    with ThreadPoolExecutor(min(usable_cores(), MAX_THREADS)) as pool:
        return list(chain.from_iterable(pool.map(cut, indices.tolist())))


def cut_out(image: np.ndarray, boxes: np.ndarray, seed: int) -> list[Cutout]:
    """Cut (n, 4) normalised cx, cy, w, h boxes and their surroundings out of an image.

    Each is first moved and resized a little, since a detector is not told exactly where an object is.
    """
    height, width, _ = image.shape
    image_size = np.array([width, height])
    rng = np.random.default_rng(seed)
    cutouts = []
    for centre, size in boxes.reshape(-1, 2, 2):
        shift, growth = rng.uniform(-BOX_JITTER, BOX_JITTER, (2, 2)) * size
        patch_centre = (centre + shift) * image_size - 0.5  # OpenCV counts from pixel centres
        patch_size = np.ceil((size + growth) * image_size * CONTEXT).astype(int).clip(min=1)
        patch = cv2.getRectSubPix(image, patch_size.tolist(), patch_centre.tolist())
        pixels = cv2.resize(patch, (CROP_SIDE, CROP_SIDE), interpolation=cv2.INTER_AREA)
        cutouts.append(Cutout(pixels, centre, size * image_size / image_size.max()))
    return cutouts


def join_cutouts(cutouts: list[Cutout], classes: np.ndarray, class_indices: list[int]) -> Crops:
    pixels, centres, sizes = (torch.from_numpy(np.stack(column)) for column in zip(*cutouts, strict=True))
    channels_first = pixels.permute(0, 3, 1, 2).contiguous()
    return Crops(channels_first / 255, centres.float(), sizes.float(), torch.from_numpy(classes), class_indices)
