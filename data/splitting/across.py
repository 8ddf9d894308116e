"""Finding copies of images in another dataset. Its labels may be of other classes, so they need not agree."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from ..dataset import Dataset
from .shared import COPY_CORRELATION, COPY_IOU, MAX_REENCODING_DIFFERENCE
from .signatures import Signatures
from .similarity import Pair, largest_difference, object_agreement, similar_pairs, unit_vectors

# A resized copy is this many times nearer to its original than the next image is, as in Lowe's ratio test.
MIN_DISTANCE_RATIO = 2


class Signed(NamedTuple):
    """Images with their signatures."""

    dataset: Dataset
    signatures: Signatures


def has_copy(images: Signed, among: Signed) -> np.ndarray:
    """Return (images,) bool: whether each image is `among` the others too, also if it was resized or saved again."""
    is_copy = np.isin(images.signatures.hashes, among.signatures.hashes)
    count = len(images.dataset)
    thumbnails = np.concatenate([images.signatures.thumbnails, among.signatures.thumbnails])
    neighbours = defaultdict(list)  # of each image, the nearest first
    for pair in similar_pairs(unit_vectors(thumbnails), COPY_CORRELATION):
        first, second, _ = pair
        difference = largest_difference(thumbnails[first], thumbnails[second])
        is_same = difference <= MAX_REENCODING_DIFFERENCE
        if first < count <= second:
            agreement = object_agreement(images.dataset.targets(first), among.dataset.targets(second - count), COPY_IOU)
            is_copy[first] |= is_same or agreement == 1
        if not is_same:
            neighbours[first].append(pair)
            neighbours[second].append(pair)

    for index, (nearest, *others) in neighbours.items():
        if nearest.first < count <= index:
            is_resized = (images.dataset.sizes[nearest.first] != among.dataset.sizes[index - count]).any()
            is_copy[nearest.first] |= is_resized and _stands_out(nearest, others)
    return is_copy


def _stands_out(nearest: Pair, others: list[Pair]) -> bool:
    """Resizing changes a thumbnail as much as a moved object does. But a fixed camera gives many such neighbours."""
    if not others:
        return True
    # The distance of two unit vectors grows with the square root of 1 - correlation.
    return (1 - nearest.correlation) * MIN_DISTANCE_RATIO**2 <= 1 - others[0].correlation
