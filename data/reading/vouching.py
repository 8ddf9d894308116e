"""Deciding which of the classes that a dataset lists it vouches for.

A list of names proves little: people copy one list into every dataset, and then label only some of its classes.
"""

import math
from collections.abc import Sequence

import numpy as np

from ...utils.class_lookup import NO_CLASS, class_positions
from ..dataset import Dataset

MAX_CHANCE = 0.001  # that a class is absent from train only because of how the images were split


def unlabelled_classes(train: Dataset, others: Sequence[Dataset]) -> tuple[np.ndarray, np.ndarray]:
    """Return two (classes,) bool: the classes that are not labelled in train, and those that no split labels.

    A rare class that only the `others` splits have counts as labelled in train too. One that is too common in them for
    that to be chance does not: then they were labelled more fully than train.
    """
    in_train = train.images_per_class()
    in_others = sum((other.images_per_class() for other in others), np.zeros_like(in_train))
    is_absent = in_train == 0
    nowhere = is_absent & (in_others == 0)
    other_images = sum(map(len, others))
    if not other_images:
        return nowhere, nowhere
    log_chance = in_others * math.log(other_images / (other_images + len(train)))
    return nowhere | (is_absent & (log_chance < math.log(MAX_CHANCE))), nowhere


def doubt_known_classes(train: Dataset, val: Dataset, known: Sequence[str]) -> tuple[Dataset, Dataset]:
    """Return (train, val) no longer vouching for the classes that they never label and that are `known`.

    `known` are the class names of the starting weights or of a teacher. Nothing changes if there is no such class.
    """
    is_known = np.array(class_positions(train.names, known)) != NO_CLASS
    not_in_train, nowhere = unlabelled_classes(train, [val])
    return train.without_vouching_for(is_known & not_in_train), val.without_vouching_for(is_known & nowhere)
