"""How alike two images are: by the correlation of their thumbnails, and by the share of their objects that agree.

Thumbnails alone are not enough. All the images of a fixed camera correlate well, wherever their objects are.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from ...utils.boxes import EPSILON, box_iou, xywh_to_xyxy
from ...utils.columns import Label

NEIGHBOURS = 8  # the most similar images that are kept for each image, in each search
BLOCK_SIZE = 1024  # images that are all compared with each other
SEARCHES = 6  # in different blocks, if there is more than one block
HASH_BITS = 16
MAX_OBJECTS_COMPARED = 200  # per image


class Pair(NamedTuple):
    first: int
    second: int
    correlation: float


def unit_vectors(thumbnails: np.ndarray) -> np.ndarray:
    """Return (images, pixels) float32, whose dot products are correlations. A flat thumbnail gives zeros."""
    _, height, width = thumbnails.shape
    vectors = thumbnails.reshape(-1, height * width).astype(np.float32)
    vectors -= vectors.mean(axis=1, keepdims=True)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + EPSILON
    return vectors


def similar_pairs(vectors: np.ndarray, min_correlation: float) -> list[Pair]:
    """Return each image's nearest neighbours that correlate this well, the most similar pairs first.

    The time is linear in the number of images. They are sorted by a locality-sensitive hash, which keeps similar ones
    together, and compared within blocks of that order. Several searches find the pairs that one of them separates.
    """
    if len(vectors) < 2:
        return []
    rng = np.random.default_rng(0)
    block_count = math.ceil(len(vectors) / BLOCK_SIZE)
    searches = SEARCHES if block_count > 1 else 1
    correlations: dict[tuple[int, int], float] = {}
    for _ in range(searches):
        directions = rng.standard_normal((vectors.shape[1], HASH_BITS), np.float32)
        bits = vectors @ directions > 0
        for block in np.array_split(np.lexsort(bits.T), block_count):
            for first, second, correlation in _pairs_in_block(vectors, block, min_correlation):
                correlations[min(first, second), max(first, second)] = correlation
    pairs = [Pair(first, second, correlation) for (first, second), correlation in correlations.items()]
    return sorted(pairs, key=lambda pair: -pair.correlation)


def _pairs_in_block(vectors: np.ndarray, block: np.ndarray, min_correlation: float) -> list[Pair]:
    members = vectors[block]
    correlations = members @ members.T
    np.fill_diagonal(correlations, -1)
    pairs = []
    for row in np.flatnonzero(correlations.max(axis=1) >= min_correlation):
        own = correlations[row]
        similar = np.flatnonzero(own >= min_correlation)
        nearest = similar[np.argsort(-own[similar])[:NEIGHBOURS]]
        for column in nearest:
            pairs.append(Pair(int(block[row]), int(block[column]), float(own[column])))
    return pairs


def largest_difference(first: np.ndarray, second: np.ndarray) -> int:
    """Return the grey levels by which two uint8 thumbnails differ where they differ most."""
    return int(cv2.absdiff(first, second).max())


def object_agreement(first: np.ndarray, second: np.ndarray, min_iou: float) -> float:
    """Return the share of one image's (n, 5) labels that the other image has too: the lower of the two shares."""
    if not len(first) or not len(second):
        return 0
    return min(_share_found(first, second, min_iou), _share_found(second, first, min_iou))


def _share_found(labels: np.ndarray, others: np.ndarray, min_iou: float) -> float:
    labels = labels[:MAX_OBJECTS_COMPARED]
    boxes = xywh_to_xyxy(labels[:, Label.BOX])
    other_boxes = xywh_to_xyxy(others[:, Label.BOX])
    overlaps = box_iou(boxes, other_boxes) >= min_iou
    same_class = labels[:, None, Label.CLASS] == others[:, Label.CLASS]
    is_found = (overlaps & same_class).any(axis=1)
    return float(is_found.mean())
