"""Join `Dataset`s by class name. Each image keeps what its own dataset vouches for."""

from collections.abc import Sequence

import numpy as np

from ...utils.class_lookup import merge_names
from ..dataset import DROPPED, Dataset


def join_datasets(datasets: Sequence[Dataset]) -> Dataset:
    """Return the images of all these datasets, in order. The classes are in the order in which they first appear."""
    if len(datasets) == 1:
        return datasets[0]
    names, positions = merge_names(dataset.names for dataset in datasets)
    parts = [dataset.relabel(names, new_index) for dataset, new_index in zip(datasets, positions, strict=True)]

    origins = []
    tables: list[np.ndarray] = []
    for part in parts:
        own_origins, table = part.vouching()
        origins.append(own_origins + sum(map(len, tables)))
        tables.append(table)

    row_counts = np.concatenate([np.diff(part.starts) for part in parts])
    joined = Dataset(
        names=names,
        paths=np.concatenate([part.paths for part in parts]),
        sizes=np.concatenate([part.sizes for part in parts]),
        starts=np.concatenate([[0], row_counts.cumsum()]),
        labels=np.concatenate([part.labels for part in parts]),
        kinds=np.concatenate([part.kinds for part in parts]),
        areas=np.concatenate([part.areas for part in parts]),
        image_ids=_image_ids(parts),
        category_ids=_category_ids(parts),
    )
    return joined.with_vouching(np.concatenate(origins), np.concatenate(tables))


def _image_ids(parts: Sequence[Dataset]) -> np.ndarray | None:
    """Return the images' own COCO ids, if all have one and they are of one type. They may repeat."""
    ids = [part.image_ids for part in parts if part.image_ids is not None]
    if len(ids) < len(parts) or len({own.dtype.kind for own in ids}) > 1:
        return None
    return np.concatenate(ids)


def _category_ids(parts: Sequence[Dataset]) -> list[int] | None:
    """Return the classes' ids in COCO results, unless the datasets contradict each other."""
    pairs = set()
    for part in parts:
        pairs |= {(index, own) for index, own in enumerate(part.category_ids or []) if own != DROPPED}
    ids = dict(pairs)
    if len(pairs) != len(ids) or len(pairs) != len(set(ids.values())):
        return None
    return [ids.get(index, DROPPED) for index in range(len(parts[0].names))]
