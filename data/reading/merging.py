"""Merge the checked labels of a split's parts into objects: rows with the same box are one object."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...utils.columns import Label
from ..dataset import Dataset, Kind
from .label_checks import CheckedPart, Rows

_FLOAT32_BITS = 32


class MergedRows(NamedTuple):
    rows: Rows  # in `Dataset`'s order
    repeats: int  # how many rows were dropped for repeating another


def join_parts(parts: Sequence[CheckedPart]) -> Rows:
    """Return the rows of all the parts, with their images numbered from the first part's on."""
    images = []
    first_image = 0
    for part in parts:
        images.append(part.rows.image + first_image)
        first_image += len(part.sizes)
    return Rows(
        image=np.concatenate(images),
        classes=np.concatenate([part.rows.classes for part in parts]),
        boxes=np.concatenate([part.rows.boxes for part in parts]),
        kinds=np.concatenate([part.rows.kinds for part in parts]),
        areas=np.concatenate([part.rows.areas for part in parts]),
    )


def merge_objects(rows: Rows, class_count: int, families: Sequence[Sequence[int]] | None) -> MergedRows:
    """Sort rows by image, object and class, without repeats. `families` lists each class with its ancestors."""
    by_image = np.argsort(rows.image, kind="stable")
    groups = rows.image * len(Kind) + rows.kinds
    objects = _first_with_same_box(groups[by_image], rows.boxes[by_image])
    objects, classes = _unique_pairs(objects, rows.classes[by_image], class_count)
    repeats = len(by_image) - len(objects)
    if families:
        objects, classes = _add_ancestors(objects, classes, families)
        objects, classes = _unique_pairs(objects, classes, class_count)
    source = by_image[objects]
    merged = Rows(rows.image[source], classes, rows.boxes[source], rows.kinds[source], rows.areas[source])
    return MergedRows(merged, repeats)


def rows_of(dataset: Dataset, is_kept: np.ndarray | slice = slice(None)) -> Rows:
    """Return a dataset's labels, or those that (rows,) bool selects."""
    return Rows(
        image=dataset.image_of_row()[is_kept],
        classes=dataset.class_of_row()[is_kept],
        boxes=dataset.labels[is_kept, Label.BOX],
        kinds=dataset.kinds[is_kept],
        areas=dataset.areas[is_kept],
    )


def with_rows(dataset: Dataset, rows: Rows, families: Sequence[Sequence[int]] | None = None) -> Dataset:
    """Return the dataset with these labels, in any order, in place of its own."""
    merged, _ = merge_objects(rows, len(dataset.names), families)
    return replace(
        dataset,
        starts=np.searchsorted(merged.image, np.arange(len(dataset) + 1)),
        labels=np.column_stack([merged.classes.astype(np.float32), merged.boxes]),
        kinds=merged.kinds,
        areas=merged.areas,
    )


def _first_with_same_box(groups: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Return, for each of the (rows, 4) float32 boxes, the first row of its group with exactly that box."""
    # One quick sort finds the few rows that share a centre x; only they need the slow sort on everything.
    centre_x, centre_y, width, height = boxes.T
    keys = groups << _FLOAT32_BITS | centre_x.view(np.uint32)
    by_key = np.argsort(keys, kind="stable")
    sorted_keys = keys[by_key]
    equals_previous = np.diff(sorted_keys, prepend=-1) == 0
    equals_next = np.diff(sorted_keys, append=-1) == 0
    tied = by_key[equals_previous | equals_next]

    order = tied[np.lexsort([centre_y[tied], width[tied], height[tied], keys[tied]])]
    has_new_key = np.diff(keys[order], prepend=-1) != 0
    has_new_box = np.diff(boxes[order], axis=0, prepend=-1).any(1)
    is_first = has_new_key | has_new_box
    first = np.arange(len(groups))
    first[order] = order[is_first][is_first.cumsum() - 1]
    return first


def _unique_pairs(objects: np.ndarray, classes: np.ndarray, class_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Sort pairs and drop repeats. `np.unique` hashes, and is many times slower on values that are nearly in order."""
    pairs = np.sort(objects * class_count + classes, kind="stable")
    is_new = np.diff(pairs, prepend=-1) != 0
    return np.divmod(pairs[is_new], class_count)


def _add_ancestors(
    objects: np.ndarray, classes: np.ndarray, families: Sequence[Sequence[int]]
) -> tuple[np.ndarray, np.ndarray]:
    """Replace each pair of object and class with one pair per member of that class's family."""
    members = np.concatenate(families)
    family_sizes = np.array([len(family) for family in families])
    family_starts = family_sizes.cumsum() - family_sizes
    counts = family_sizes[classes]
    output_starts = counts.cumsum() - counts
    positions = np.repeat(family_starts[classes] - output_starts, counts) + np.arange(counts.sum())
    return np.repeat(objects, counts), members[positions]
