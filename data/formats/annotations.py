"""What a format's reader returns: boxes and classes as they were written, not yet checked."""

from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..dataset import Kind

ClassKey = int | str  # a class as a label gives it: an index or a name
Problem = tuple[int, str]  # an image's index, or NO_IMAGE, and the message
NO_IMAGE = -1


class Column:
    """The columns of `Annotations.table`."""

    IMAGE = 0
    LOCATION = 1  # where the label is in its file: a line number, or an id
    CLASS_KEY = 2  # an index into `Annotations.class_keys`
    KIND = 3
    AREA = 4  # in pixels, or 0 for the box's own
    BOX = slice(5, 9)  # in the `BoxFormat` of the labels' format
    COLUMNS = 9


@dataclass
class Annotations:
    """The labels of some images, one row per label."""

    table: np.ndarray  # (rows, 9) float64
    stated_sizes: np.ndarray  # (images, 2): width and height according to the labels, else 0
    class_keys: list[ClassKey]
    problems: list[Problem]
    repairs: dict[str, int]  # what was put right, and how many times
    # Only a COCO JSON names its own images and classes.
    file_names: list[str] = field(default_factory=list)
    image_ids: list[int | str] = field(default_factory=list)
    category_ids: dict[str, int] = field(default_factory=dict)

    def take(self, images: list[int]) -> "Annotations":
        """Return a COCO JSON's labels for some of its images."""
        new_index = np.full(len(self.file_names), NO_IMAGE)
        new_index[images] = range(len(images))
        table = self.table.copy()
        table[:, Column.IMAGE] = new_index[table[:, Column.IMAGE].astype(int)]
        problems = []
        for image, message in self.problems:
            if image != NO_IMAGE and new_index[image] != NO_IMAGE:
                problems.append((int(new_index[image]), message))
        return replace(
            self,
            table=table[table[:, Column.IMAGE] != NO_IMAGE],
            stated_sizes=self.stated_sizes[images],
            problems=problems,
            file_names=[self.file_names[index] for index in images],
            image_ids=[self.image_ids[index] for index in images],
        )


class AnnotationsBuilder:
    """Gathers rows in one compact array while files are read."""

    def __init__(self, image_count: int) -> None:
        self.stated_sizes = np.zeros((image_count, 2))
        self.problems: list[Problem] = []
        self.repairs: Counter[str] = Counter()
        self._values = array("d")
        self._key_indices: dict[ClassKey, int] = {}

    def add(
        self,
        image: int,
        location: int,
        class_key: ClassKey,
        box: Sequence[float],
        kind: Kind = Kind.OBJECT,
        area: float = 0,
    ) -> None:
        """Add a label. The arguments are described in `Column`."""
        key_index = self._key_indices.setdefault(class_key, len(self._key_indices))
        self._values.fromlist([image, location, key_index, kind, area, *box])

    def finish(self) -> Annotations:
        return Annotations(
            table=np.frombuffer(self._values).reshape(-1, Column.COLUMNS),
            stated_sizes=self.stated_sizes,
            class_keys=list(self._key_indices),
            problems=self.problems,
            repairs=dict(self.repairs),
        )
