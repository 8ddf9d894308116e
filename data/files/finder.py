"""List a dataset's folders, once each, and find the images that its lists and JSON files name."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

from ...utils.errors import InputError
from ..images import IMAGE_SUFFIXES
from .paths import decoded_url, folded, in_any_case, join, spellings_in, stem, suffix, tails, tidy

_CLUTTER = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "__pycache__"})
_RUN_KINDS = ("train", "val", "detect", "check")
_URL_SIGNS = re.compile(r"[%?]")


@dataclass
class Listing:
    """A folder's sorted contents, without hidden files, our own runs and what operating systems leave behind."""

    files: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    images: list[str] = field(default_factory=list)  # those of `files` that have an image's suffix


class Finder:
    """Lists each folder once."""

    def __init__(self) -> None:
        self._listings: dict[str, Listing] = {}
        self._subfolders: dict[tuple[str, ...], list[str]] = {}
        self._image_tables: dict[str, dict[str, str]] = {}
        self._spellings = cache(spellings_in)

    def as_on_disk(self, folder: str) -> str:
        """Return a folder with the capitals that it has on the disk, or unchanged if it is absent."""
        return in_any_case(folder, self._spellings) or folder

    def listing(self, folder: str) -> Listing:
        """Return a folder's contents, which are empty if it is absent."""
        if folder not in self._listings:
            self._listings[folder] = _list(folder)
        return self._listings[folder]

    def files(self, folder: str) -> list[str]:
        """Return the paths of a folder's files."""
        return _paths(folder, self.listing(folder).files)

    def images(self, folder: str) -> list[str]:
        """Return the paths of a folder's images."""
        return _paths(folder, self.listing(folder).images)

    def children(self, folder: str) -> list[str]:
        """Return the paths of all a folder's subfolders."""
        return _paths(folder, self.listing(folder).folders)

    def subfolders(self, folder: str, names: Sequence[str]) -> list[str]:
        """Return the paths of the subfolders with these lower-case names, however they are capitalised."""
        key = (folder, *names)
        if key not in self._subfolders:
            try:
                present = self.listing(folder).folders
            except InputError:  # a folder above the dataset need not be readable
                present = [name for name in names if os.path.isdir(os.path.join(folder, name))]
            found = [child for name in names for child in present if child.lower() == name]
            self._subfolders[key] = _paths(folder, found)
        return list(self._subfolders[key])

    def walk(self, top: str, readable_only: bool = False) -> Iterator[str]:
        """Yield a folder and all below it, following links but visiting each folder once."""
        seen = set()
        pending = [top]
        while pending:
            folder = pending.pop()
            if readable_only and not os.access(folder, os.R_OK | os.X_OK):
                continue
            real = os.path.realpath(folder)
            if real not in seen:
                seen.add(real)
                yield folder
                pending += reversed(self.children(folder))

    def locate_images(self, typed: Sequence[str], bases: Sequence[str]) -> list[str]:
        """Return the path of each image in a list, or "" where there is none. The suffix may be left off.

        Images that were typed with one folder are all taken from one folder: the first to hold most of them.
        """
        paths = self._locate_as_typed(typed, bases)
        encoded = [index for index, path in enumerate(paths) if not path and _URL_SIGNS.search(typed[index])]
        decoded = [decoded_url(typed[index]) for index in encoded]
        for index, path in zip(encoded, self._locate_as_typed(decoded, bases), strict=True):
            paths[index] = path
        return paths

    def _locate_as_typed(self, typed: Sequence[str], bases: Sequence[str]) -> list[str]:
        names_by_folder: dict[str, dict[int, str]] = {}
        for index, path in enumerate(typed):
            folder, _, name = tidy(path).rpartition("/")
            names_by_folder.setdefault(folder, {})[index] = name
        paths = [""] * len(typed)
        for typed_folder, names in names_by_folder.items():
            best: dict[int, str] = {}
            for folder in self._folders_meant_by(typed_folder, bases):
                best = max(best, self._find_in(folder, names), key=len)
                if len(best) > len(names) / 2:
                    break
            for index, path in best.items():
                paths[index] = path
        return paths

    def _folders_meant_by(self, typed_folder: str, bases: Sequence[str]) -> Iterator[str]:
        """Yield the folders of images that a typed one may mean. It is shortened only while it is found nowhere."""
        for tail in [typed_folder, *tails(typed_folder)]:
            is_found = False
            for base in bases:
                folder = self.as_on_disk(join(base, tail))
                if self._image_table(folder):
                    is_found = True
                    yield folder
            if is_found:
                return

    def _find_in(self, folder: str, names: dict[int, str]) -> dict[int, str]:
        """Return the paths of those typed names that are images in this folder, under the same keys."""
        table = self._image_table(folder)
        prefix = os.path.join(folder, "")
        found = {}
        for index, name in names.items():
            if actual := table.get(name) or table.get(folded(name)):
                found[index] = prefix + actual
        return found

    def _image_table(self, folder: str) -> dict[str, str]:
        """Map the ways to write each image's name to the name itself. Exact ones win."""
        if folder not in self._image_tables:
            try:
                names = self.listing(folder).images
            except InputError:
                names = []
            table = {stem(name): name for name in names}
            table |= {folded(name): name for name in names}
            table |= {name: name for name in names}
            self._image_tables[folder] = table
        return self._image_tables[folder]


def _paths(folder: str, names: Sequence[str]) -> list[str]:
    prefix = os.path.join(folder, "")
    return [prefix + name for name in names]


def _is_passed_over(entry: os.DirEntry[str]) -> bool:
    if entry.name == "runs":  # a command started in a dataset's folder leaves its plots and predicted labels there
        return any(os.path.isdir(os.path.join(entry.path, kind)) for kind in _RUN_KINDS)
    return entry.name.startswith(".") or entry.name in _CLUTTER


def _list(folder: str) -> Listing:
    listing = Listing()
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if _is_passed_over(entry):
                    continue
                if entry.is_dir():
                    listing.folders.append(entry.name)
                else:
                    listing.files.append(entry.name)
    except PermissionError as error:
        raise InputError(f"{folder}: {error.strerror}") from error
    except (OSError, ValueError):  # absent, a file, or not a possible name
        return Listing()
    listing.files.sort()
    listing.folders.sort()
    listing.images = [name for name in listing.files if suffix(name) in IMAGE_SUFFIXES]
    return listing
