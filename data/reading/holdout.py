"""Hold out a share of the images for validation, where a dataset has no split for it."""

import hashlib
import os

import numpy as np

from ..dataset import Dataset, Kind

HELD_OUT_SHARE = 0.2
MAX_HELD_OUT = 5000


def hold_out(dataset: Dataset, seed: int) -> tuple[Dataset, Dataset]:
    """Return (train, val), or raise ValueError if there is too little to share.

    Images are ranked by a hash of the seed and their name, so moving the folder changes nothing and adding images
    changes little. Roboflow's augmented copies of one picture (`NAME.rf.HASH.jpg`) stay on one side.
    """
    paths = dataset.paths.tolist()
    skipped = len(os.path.commonpath([min(paths), max(paths)]))
    ranks = np.array([_rank(seed, path[skipped:].replace(os.sep, "/").partition(".rf.")[0]) for path in paths])
    labelled = np.zeros(len(dataset), bool)
    labelled[dataset.image_of_row()[dataset.kinds == Kind.OBJECT]] = True
    pictures = np.unique(ranks[labelled])
    if len(pictures) < 2:
        raise ValueError("has no val split, and too few labelled images to hold any out")
    share = min(HELD_OUT_SHARE, MAX_HELD_OUT / len(dataset))
    # Counting labelled pictures gives each side some; backgrounds fall on either side of the same line.
    held = ranks <= pictures[max(round(share * len(pictures)), 1) - 1]
    return dataset.take(np.flatnonzero(~held)), dataset.take(np.flatnonzero(held))


def _rank(seed: int, name: str) -> int:
    return int.from_bytes(hashlib.sha256(os.fsencode(f"{seed}/{name}")).digest()[:7], "big")
