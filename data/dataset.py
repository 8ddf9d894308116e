"""A split of a dataset in flat arrays, whatever format it came from. Loader workers share them without copies."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from pathlib import Path

import numpy as np

from .images import read_image


class Kind(IntEnum):
    """How a label takes part. Only objects are trained on; scoring ignores the others as their protocols say."""

    OBJECT = 0
    CROWD = 1
    DIFFICULT = 2


@dataclass(frozen=True)
class Record:
    """One image and its objects."""

    path: Path
    size: tuple[int, int]  # width, height as displayed
    boxes: np.ndarray  # (objects, 4): cx, cy, w, h, normalised
    classes: list[list[int]]  # each object's classes, ascending

    def image(self) -> np.ndarray:
        """Decode to (height, width, 3) uint8 RGB."""
        return read_image(self.path)


@dataclass(frozen=True)
class Dataset:
    """Images and their label rows, one row a label.

    Rows of one image with exactly the same box are one object with several classes. They are adjacent, in ascending
    class order, and never repeat a class.
    """

    names: list[str]
    paths: np.ndarray  # (images,) absolute paths, a fixed-width str array
    sizes: np.ndarray  # (images, 2) int32: width, height as displayed
    starts: np.ndarray  # (images + 1,) int64: image i owns rows starts[i]:starts[i + 1]
    labels: np.ndarray  # (rows, 5) float32: class, cx, cy, w, h, normalised
    kinds: np.ndarray  # (rows,) uint8 of Kind
    areas: np.ndarray  # (rows,) float32 in pixels: COCO's `area` where given, else the box's
    image_ids: np.ndarray | None = None  # (images,) a COCO JSON's own ids
    category_ids: list[int] | None = field(default=None)  # each class's id in COCO results, if not its index

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Record:
        index = range(len(self))[index]
        objects: dict[tuple[float, ...], list[int]] = {}
        for class_index, *box in self.targets(index).tolist():
            objects.setdefault(tuple(box), []).append(int(class_index))
        width, height = self.sizes[index].tolist()
        boxes = np.array(list(objects), np.float32).reshape(-1, 4)
        return Record(Path(self.paths[index]), (width, height), boxes, list(objects.values()))

    def rows(self, index: int) -> slice:
        """Return the span of an image's rows in `labels`, `kinds` and `areas`."""
        return slice(self.starts[index], self.starts[index + 1])

    def targets(self, index: int) -> np.ndarray:
        """Return an image's rows to train on, (n, 5): class, cx, cy, w, h."""
        rows = self.rows(index)
        return self.labels[rows][self.kinds[rows] == Kind.OBJECT]

    def image_of_row(self) -> np.ndarray:
        """Return each row's image index, (rows,)."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    def opens_object(self) -> np.ndarray:
        """Return (rows,) bool: whether a row is its object's first label."""
        first = np.ones(len(self.labels), bool)
        same_box = (self.labels[1:, 1:] == self.labels[:-1, 1:]).all(1) & (self.kinds[1:] == self.kinds[:-1])
        first[1:] = ~same_box | (np.diff(self.image_of_row()) != 0)
        return first

    def opens_trained_object(self) -> np.ndarray:
        """Return (rows,) bool: one row for each object that is trained on."""
        return self.opens_object() & (self.kinds == Kind.OBJECT)

    def box_sizes(self, imgsz: int) -> np.ndarray:
        """Return the width and height, (objects, 2), of each trained object once its image is scaled to `imgsz`."""
        objects, scaled = self.opens_trained_object(), self.sizes * (imgsz / self.sizes.max(1, keepdims=True))
        return self.labels[objects, 3:] * scaled[self.image_of_row()[objects]]

    def class_counts(self) -> np.ndarray:
        """Return the number of objects with each class, (classes,)."""
        return np.bincount(self.labels[self.kinds == Kind.OBJECT, 0].astype(int), minlength=len(self.names))

    def take(self, indices: Sequence[int] | np.ndarray) -> "Dataset":
        """Return a dataset of these images, in this order."""
        indices = np.asarray(indices, int)
        counts = np.diff(self.starts)[indices]
        starts = np.concatenate([[0], counts.cumsum()])
        rows = np.repeat(self.starts[indices] - starts[:-1], counts) + np.arange(starts[-1])
        ids = None if self.image_ids is None else self.image_ids[indices]
        images = replace(self, paths=self.paths[indices], sizes=self.sizes[indices], image_ids=ids)
        return images._with_rows(rows, starts)

    def relabel(self, names: Sequence[str], new_index: Sequence[int]) -> "Dataset":
        """Return the same images with class i renumbered to `new_index[i]` among `names`, or dropped if that is -1."""
        labels = self.labels.copy()
        labels[:, 0] = np.asarray(new_index)[labels[:, 0].astype(int)]
        kept = np.flatnonzero(labels[:, 0] >= 0)
        object_and_class = self.opens_object().cumsum()[kept] * len(names) + labels[kept, 0].astype(int)
        rows = kept[np.unique(object_and_class, return_index=True)[1]]
        starts = np.searchsorted(self.image_of_row()[rows], np.arange(len(self) + 1))
        old_index = {new: old for old, new in enumerate(new_index)}
        ids = [
            (self.category_ids or range(len(self.names)))[old_index[i]] if i in old_index else -1
            for i in range(len(names))
        ]
        return replace(self, names=list(names), labels=labels, category_ids=ids)._with_rows(rows, starts)

    def _with_rows(self, rows: np.ndarray, starts: np.ndarray) -> "Dataset":
        return replace(self, starts=starts, labels=self.labels[rows], kinds=self.kinds[rows], areas=self.areas[rows])
