"""What the writers of all formats share. Each format's own writer is beside its reader."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from .values import class_name

PIXEL_DECIMALS = 2


class LabelledImage(NamedTuple):
    """An image and its labels. An object with several classes has one row per class, with the same box."""

    file_name: str
    width: int  # as it is displayed, after any EXIF rotation; the boxes follow that too
    height: int
    boxes: np.ndarray  # (n, 4): x1, y1, x2, y2 in pixels
    classes: np.ndarray  # (n,) class indices

    @property
    def stem(self) -> str:
        return Path(self.file_name).stem

    def labels(self) -> Iterator[tuple[int, list[float]]]:
        """Yield each label's class and its rounded x1, y1, x2, y2."""
        rounded = self.boxes.astype(np.float64).round(PIXEL_DECIMALS)
        return zip(self.classes.tolist(), rounded.tolist(), strict=True)


class DatasetWriter(ABC):
    """Writes a dataset's labels into a new folder, one image at a time, and keeps none of them in memory.

    The caller puts each image into `image_folder`. The dataset is complete once the writer is closed.
    """

    IMAGE_FOLDER: ClassVar[str]  # inside the dataset

    def __init__(self, root: Path, names: Sequence[str]) -> None:
        self.root = root
        self.names = [class_name(name) for name in names]
        self.image_folder = self._new_folder(self.IMAGE_FOLDER)
        self._write_lines("classes.txt", self.names)

    @abstractmethod
    def add(self, image: LabelledImage) -> None:
        """Write an image's labels. An image without objects is written too, as background."""

    def close(self) -> None:  # noqa: B027  # most formats have nothing to complete
        """Complete the files that span all images."""

    def _new_folder(self, relative: str) -> Path:
        folder = self.root / relative
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def _write_lines(self, relative: str, lines: Iterable[str]) -> None:
        (self.root / relative).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
