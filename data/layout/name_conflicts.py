"""YOLO labels give classes by number. Check that the names kept beside them mean the same as the dataset's."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from ...utils.class_lookup import plain_words
from ...utils.errors import InputError
from ..files.finder import Finder
from ..files.paths import folders_of, is_within, suffix
from ..formats.coco import COCO
from ..formats.yolo import YOLO
from .class_names import names_files_in, read_names_file
from .description import Description, describe_file
from .discovery import description_files
from .parts import Part

_LEVELS_UP = 3  # from labels/train/day to the folder that holds labels/
_ADVICE = "Renumber those labels to match, or correct or delete that file if it is out of date"


class Declared(NamedTuple):
    """Class names, and the file that lists them."""

    file: str
    names: Sequence[str]


class NameCheck:
    """Names may be changed for a whole dataset. They may not change places, or differ between its folders."""

    def __init__(self, description: Description, names: Sequence[str], finder: Finder) -> None:
        self.description = description
        self.finder = finder
        self.dataset = Declared(str(description.source), names)
        self._declared_in: dict[str, Declared | None] = {}

    def check(self, parts: Sequence[Part]) -> None:
        """Raise InputError if a class number in a split's parts has two meanings."""
        folders: list[str] = []
        indices: set[int] = set()
        for part in parts:
            numbers = [key for key in part.annotations.class_keys if isinstance(key, int) and key >= 0]
            if part.format is YOLO and numbers:
                indices.update(numbers)
                folders += folders_of(filter(None, part.files))
        if not folders:
            return
        used = sorted(indices)
        by_file = {}
        for folder in folders:
            declared = self._nearest(folder) or self.dataset
            by_file[declared.file] = declared
        sources = list(by_file.values())
        self._require_same_order(sources, used)
        if self.description.root in folders and (beside_labels := self._in_names_file(self.description.root)):
            self._require_same_order([beside_labels], used)
        self._require_same_names([*sources, *self._of_all_splits()], used)

    def _require_same_order(self, sources: Sequence[Declared], used: Sequence[int]) -> None:
        names = self.dataset.names
        dataset_indices = {plain_words(name): index for index, name in enumerate(names)}
        for source in sources:
            for index, name in _used_names(source, used):
                if index < len(names) and plain_words(names[index]) == plain_words(name):
                    continue
                other = dataset_indices.get(plain_words(name))
                if other is not None:
                    raise InputError(
                        f"{source.file}: has {name!r} as class {index}, but the dataset has it as {other}. {_ADVICE}"
                    )

    def _require_same_names(self, sources: Sequence[Declared], used: Sequence[int]) -> None:
        first_seen: dict[int, tuple[str, str]] = {}
        # The message is about a file that differs from the dataset, so those that agree come first.
        for source in sorted(sources, key=lambda source: source.names != self.dataset.names):
            for index, name in _used_names(source, used):
                other_name, other_file = first_seen.setdefault(index, (name, source.file))
                if plain_words(name) != plain_words(other_name):
                    raise InputError(
                        f"{source.file}: has {name!r} as class {index}, but {other_file} has {other_name!r}. {_ADVICE}"
                    )

    def _of_all_splits(self) -> Iterator[Declared]:
        """Yield the names kept near each split's folders and lists. One split may come from another dataset."""
        for entry in map(self.description.locate, self.description.entries()):
            if not entry or suffix(entry) == COCO.suffix:
                continue
            folder = entry if os.path.isdir(entry) else os.path.dirname(entry)
            if declared := self._nearest(folder):
                yield declared

    def _nearest(self, folder: str) -> Declared | None:
        """Return the names kept in a folder or a little above it. The user's names replace those at the root."""
        for _ in range(_LEVELS_UP + 1):
            if is_within(self.description.root, folder):
                break
            if folder not in self._declared_in:
                self._declared_in[folder] = self._in_description(folder) or self._in_names_file(folder)
            if declared := self._declared_in[folder]:
                return declared
            folder = os.path.dirname(folder)
        return None

    # The dataset's names do not come from these files, so one that cannot be read does no harm.

    def _in_names_file(self, folder: str) -> Declared | None:
        with suppress(InputError):
            for file in names_files_in(folder, self.finder):
                return Declared(file, read_names_file(file))
        return None

    def _in_description(self, folder: str) -> Declared | None:
        with suppress(InputError):
            files = description_files(folder, self.finder)
            if self.description.source in files:
                return self.dataset
            if len(files) == 1 and (names := describe_file(files[0]).names):
                return Declared(str(files[0]), names)
        return None


def _used_names(source: Declared, used: Sequence[int]) -> list[tuple[int, str]]:
    """Return the names of the used indices. A class that is called by its number has no name to disagree with."""
    pairs = [(index, source.names[index]) for index in used if index < len(source.names)]
    return [(index, name) for index, name in pairs if name != str(index)]
