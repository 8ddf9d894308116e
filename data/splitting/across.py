"""Finding copies of images in another dataset. Its labels may be of other classes, so they need not agree."""

from typing import NamedTuple

import cv2
import numpy as np

from ..dataset import Dataset
from .shared import COPY_CORRELATION, COPY_IOU, MAX_REENCODING_DIFFERENCE
from .signatures import Signatures
from .similarity import object_agreement, similar_pairs, unit_vectors


class Signed(NamedTuple):
    """Images with their signatures."""

    dataset: Dataset
    signatures: Signatures


def has_copy(images: Signed, among: Signed) -> np.ndarray:
    """Return (images,) bool: whether each image is `among` the others too, also if it was resized or saved again."""
    is_copy = np.isin(images.signatures.hashes, among.signatures.hashes)
    count = len(images.dataset)
    thumbnails = np.concatenate([images.signatures.thumbnails, among.signatures.thumbnails])
    for first, second, _ in similar_pairs(unit_vectors(thumbnails), COPY_CORRELATION):
        if first < count <= second and not is_copy[first]:
            difference = cv2.absdiff(thumbnails[first], thumbnails[second]).max()
            agreement = object_agreement(images.dataset.targets(first), among.dataset.targets(second - count), COPY_IOU)
            is_copy[first] = difference <= MAX_REENCODING_DIFFERENCE or agreement == 1
    return is_copy
