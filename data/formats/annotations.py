"""What a format's reader returns: boxes and class words as they were written, not yet checked."""

from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from ..dataset import Kind

Format = Literal["yolo", "voc", "coco"]
Word = int | str  # a class as a label gives it: an index or a name

# The columns of `Annotations.table`. PLACE is a line number, or a COCO annotation's id.
IMAGE, PLACE, WORD, KIND, AREA, BOX = 0, 1, 2, 3, 4, slice(5, 9)
_COLUMNS = 9


@dataclass
class Annotations:
    """The labels of some images.

    A box is normalised `cx, cy, w, h` in YOLO, pixel `x1, y1, x2, y2` in VOC and pixel `x, y, w, h` in COCO.
    """

    table: np.ndarray  # (rows, 9) float64
    stated_sizes: np.ndarray  # (images, 2): width and height according to the labels, else 0
    words: list[Word]
    problems: list[tuple[int, str]]  # an image's index (or -1), and the message
    repairs: dict[str, int]
    # Only a COCO JSON names its own images and classes.
    file_names: list[str] = field(default_factory=list)
    image_ids: list[int | str] = field(default_factory=list)
    category_ids: dict[str, int] = field(default_factory=dict)

    def take(self, images: list[int]) -> "Annotations":
        """Return a COCO JSON's labels for some of its images."""
        position = np.full(len(self.file_names), -1)
        position[images] = range(len(images))
        table = self.table.copy()
        table[:, IMAGE] = position[table[:, IMAGE].astype(int)]
        return replace(
            self,
            table=table[table[:, IMAGE] >= 0],
            stated_sizes=self.stated_sizes[images],
            problems=[(int(position[i]), text) for i, text in self.problems if i >= 0 and position[i] >= 0],
            file_names=[self.file_names[index] for index in images],
            image_ids=[self.image_ids[index] for index in images],
        )


class Collector:
    """Gathers rows in one compact array while files are read."""

    def __init__(self, image_count: int) -> None:
        self.stated_sizes = np.zeros((image_count, 2))
        self.problems: list[tuple[int, str]] = []
        self.repairs: Counter[str] = Counter()
        self._values = array("d")
        self._words: dict[Word, int] = {}

    def add(
        self, image: int, place: int, word: Word, box: Sequence[float], kind: Kind = Kind.OBJECT, area: float = 0
    ) -> None:
        """Add a label. An `area` of 0 stands for the box's own."""
        self._values.fromlist([image, place, self._words.setdefault(word, len(self._words)), kind, area, *box])

    def finish(self) -> Annotations:
        table = np.frombuffer(self._values).reshape(-1, _COLUMNS)
        return Annotations(table, self.stated_sizes, list(self._words), self.problems, dict(self.repairs))


def number(value: object, what: str) -> float:
    """Convert a number or its text, with a decimal point or comma, or raise ValueError naming it as `what`."""
    try:
        if isinstance(value, str):
            return float(value.replace(",", ".").replace("_", "?"))  # Python alone reads 1_0 as 10
        if isinstance(value, int | float):
            return float(value)
    except (ValueError, OverflowError):
        pass
    raise ValueError(f"{what} {shown(value)} is not a number")


def is_set(flag: object, what: str) -> bool:
    """Read a flag such as `iscrowd`, which tools write as 1, "1" or true."""
    text = str(flag).strip().lower()
    if text in ("0", "none", "", "0.0", "false", "no", "unspecified"):
        return False
    if text in ("1", "1.0", "true", "yes"):
        return True
    raise ValueError(f"{what} is {shown(flag)}, not 0 or 1")


def class_name(typed: str) -> str:
    """Return a name with plain single spaces, since a no-break or trailing one cannot be seen."""
    return " ".join(typed.split())


def shown(value: object) -> str:
    """Quote a user's value in a message, cut to a readable length."""
    text = repr(value)
    return text if len(text) <= 80 else text[:77] + "..."
