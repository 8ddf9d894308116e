"""An image file that is in several datasets becomes one image, with the labels of all of them."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...utils.console import log
from ...utils.errors import counted
from ..dataset import Dataset
from ..files.bulk import map_files
from ..files.scan_cache import Fields, cached
from ..splitting.signatures import hash_bytes
from .joining import join_datasets
from .merging import rows_of, with_rows

NOBODY = -1


def join_once(parts: Sequence[Dataset]) -> Dataset:
    """Join datasets so that each image is there once. If two vouch for a class in it, the first one's labels stay."""
    joined = join_datasets(parts)
    if len(parts) == 1:
        return joined
    part_of_image = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    groups = _same_files(joined, part_of_image)
    if groups:
        log.info(f"{counted(len(groups), 'image')} in more than one dataset: each is used once, with all its labels")
        joined = _merge_images(joined, groups)
    if joined.image_ids is not None and len(np.unique(joined.image_ids)) < len(joined):
        return replace(joined, image_ids=None)
    return joined


def _same_files(dataset: Dataset, part_of_image: np.ndarray) -> list[list[int]]:
    """Return the groups of images that have the same bytes, with at most one image per part in each."""
    paths = dataset.paths.tolist()
    file_sizes = np.fromiter(map_files(os.path.getsize, paths, "Checking files"), np.int64)
    # Equal files have equal sizes, so a file is read only if its sizes occur in more than one part.
    sizes = np.column_stack([dataset.sizes, file_sizes])
    _, size_group = np.unique(sizes, axis=0, return_inverse=True)
    group_once_per_part, _ = np.unique(np.stack([size_group, part_of_image]), axis=1)
    parts_per_group = np.bincount(group_once_per_part)
    suspects = np.flatnonzero(parts_per_group[size_group] > 1).tolist()

    groups = defaultdict(list)
    occurrences: Counter[tuple[int, int]] = Counter()
    for index, content in zip(suspects, _hashes([paths[index] for index in suspects]), strict=True):
        part = int(part_of_image[index])
        groups[content, occurrences[content, part]].append(index)
        occurrences[content, part] += 1
    return [group for group in groups.values() if len(group) > 1]


def _hashes(paths: Sequence[str]) -> list[int]:
    def read() -> Fields:
        hashes = map_files(lambda path: hash_bytes(Path(path).read_bytes()), paths, "Comparing images")
        return {"hashes": np.fromiter(hashes, np.uint64)}

    if not paths:
        return []
    return cached(f"hashes {paths[0]} {paths[-1]}", paths, read)["hashes"].tolist()


def _merge_images(dataset: Dataset, groups: Sequence[Sequence[int]]) -> Dataset:
    """Give each group's first image the labels of the group, and drop the others."""
    origins, vouched = dataset.vouching()
    origins = origins.copy()
    table = list(vouched)
    combined_origins: dict[tuple[int, ...], int] = {}
    first_image = np.arange(len(dataset))
    classes = dataset.class_of_row()
    is_kept = np.ones(len(classes), bool)
    disputed = []
    for group in groups:
        if not _choose_labels(dataset, group, classes, is_kept):
            disputed.append(dataset.paths[group[0]])
        combination = tuple(origins[group].tolist())
        if combination not in combined_origins:
            combined_origins[combination] = len(table)
            table.append(vouched[origins[group]].any(axis=0))
        origins[group] = combined_origins[combination]
        first_image[group] = group[0]
    if disputed:
        log.warning(
            f"two datasets have different numbers of objects of one class in {counted(len(disputed), 'image')}, such "
            f"as {disputed[0]}. For that class, the labels of the dataset that was given first are used"
        )

    rows = rows_of(dataset, is_kept)
    merged = with_rows(dataset, replace(rows, image=first_image[rows.image]))
    kept_images = np.unique(first_image)
    used, new_origins = np.unique(origins[kept_images], return_inverse=True)
    return merged.take(kept_images).with_vouching(new_origins, np.array(table)[used])


def _choose_labels(dataset: Dataset, group: Sequence[int], classes: np.ndarray, is_kept: np.ndarray) -> bool:
    """Clear (rows,) `is_kept` for each class's labels in all but one copy. Return whether the copies agree."""
    vouched = dataset.labelled(group)
    chosen_copy = np.where(vouched.any(axis=0), vouched.argmax(axis=0), NOBODY)  # per class
    counts = np.zeros(vouched.shape, int)
    for copy, image in enumerate(group):
        rows = dataset.rows(image)
        is_kept[rows] = np.isin(chosen_copy[classes[rows]], (copy, NOBODY))
        counts[copy] = np.bincount(classes[rows], minlength=len(dataset.names))
    chosen_counts = counts[chosen_copy, np.arange(len(dataset.names))]
    return bool((counts == chosen_counts)[vouched].all())
