"""Find the files that a dataset names, though it was made on another machine or has been moved.

Paths are plain strings here: `pathlib` would take seconds for a hundred thousand of them.
"""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

from ...utils.errors import InputError
from ..images import IMAGE_SUFFIXES

SPLITS = ("train", "val", "test")
KEY_ALIASES = {"valid": "val", "validation": "val", "training": "train", "testing": "test"}
_SPLIT_WORD = re.compile(r"(?<![a-z])(?:(train)(?:ing)?|(val)(?:id(?:ation)?)?|(test)(?:ing)?)(?:set)?(?![a-z])")
_LONGEST_PATH = 1024
_CLUTTER = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "__pycache__"})
_RUN_KINDS = ("train", "val", "detect", "check")
# Inside YAML's double quotes, the \t of "images\train" has become a tab.
_SEPARATORS = str.maketrans(
    {"\\": "/"} | {c: f"/{letter}" for c, letter in zip("\a\b\t\n\v\f\r\x1b\0", "abtnvfre0", strict=True)}
)


def split_named(name: str) -> str | None:
    """Return the one split that a name such as `valid` or `instances_train2017.json` speaks of, if any."""
    splits = {match.group(match.lastindex or 0) for match in _SPLIT_WORD.finditer(name.lower())}
    return splits.pop() if len(splits) == 1 else None


def tidy(typed: str) -> str:
    """Return a typed path with forward slashes and without quotes around it."""
    path = typed.strip(" ").strip('"')
    return path.translate(_SEPARATORS) if "\\" in path or not path.isprintable() else path


def join(base: str, path: str) -> str:
    return os.path.normpath(os.path.join(base, os.path.expanduser(path)))


def is_absolute(path: str) -> bool:
    """Say whether a tidied path is absolute on any system."""
    return path.startswith(("/", "~")) or path[1:3] == ":/"


def tails(path: str) -> list[str]:
    """Return ever shorter endings of a tidied path, down to "".

    A split's name near the end is never cut off, or a missing `test/images` would be taken for `images`.
    """
    parts = [part for part in path.split("/") if part not in ("", ".")]
    named = [index for index in range(max(len(parts) - 2, 0), len(parts)) if split_named(parts[index])]
    last = named[-1] if named else len(parts)
    return ["/".join(parts[start:]) for start in range(max(len(parts) - 32, 1), last + 1)]


def folded(name: str) -> str:
    """Return a file name as Windows and macOS compare it."""
    return unicodedata.normalize("NFC", name).casefold()


def _spellings(folder: str) -> dict[str, list[str]]:
    """Return a folder's entries by their folded names."""
    spellings: dict[str, list[str]] = {}
    with suppress(OSError):
        for name in os.listdir(folder):
            spellings.setdefault(folded(name), []).append(name)
    return spellings


def in_any_case(path: str, spellings: Callable[[str], dict[str, list[str]]] = _spellings) -> str | None:
    """Return an absolute path as the disk spells it, if it exists. Windows and macOS forgive wrong capitals."""
    if os.path.exists(path):
        return path
    above, name = os.path.split(path)
    folder = in_any_case(above, spellings) if name and len(path) < _LONGEST_PATH else None
    twins = spellings(folder).get(folded(name), []) if folder else []
    found = os.path.join(folder, twins[0]) if folder and len(twins) == 1 else None
    return found if found and os.path.exists(found) else None


def suffix(name: str) -> str:
    return name[name.rfind(".") :].lower()


def stem(name: str) -> str:
    return name.rpartition(".")[0]


def folders_above(files: Iterable[str]) -> set[str]:
    """Return every folder that these files are in, at any depth."""
    folders: set[str] = set()
    for folder in {file.rpartition(os.sep)[0] for file in files}:
        while folder not in folders:
            folders.add(folder)
            folder = os.path.dirname(folder)
    return folders


@dataclass
class Listing:
    """A folder's sorted contents, without hidden files, our own runs and what operating systems leave behind."""

    files: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    images: list[str] = field(default_factory=list)


class Finder:
    """Lists each folder once."""

    def __init__(self) -> None:
        self._listings: dict[str, Listing] = {}
        self._subfolders: dict[tuple[str, ...], list[str]] = {}
        self._image_tables: dict[str, dict[str, str]] = {}
        self._spellings = cache(_spellings)

    def spelt(self, folder: str) -> str:
        """Return a folder as the disk spells it; as it is, if it is absent."""
        return in_any_case(folder, self._spellings) or folder

    def listing(self, folder: str) -> Listing:
        """Return a folder's contents; nothing if it is absent."""
        if folder not in self._listings:
            self._listings[folder] = _list(folder)
        return self._listings[folder]

    def subfolders(self, folder: str, names: Sequence[str]) -> list[str]:
        """Return the paths of the subfolders with these lower-case names, however they are capitalised."""
        key = (folder, *names)
        if key not in self._subfolders:
            try:
                present = self.listing(folder).folders
            except InputError:  # a folder above the dataset need not be readable
                present = [name for name in names if os.path.isdir(os.path.join(folder, name))]
            self._subfolders[key] = [os.path.join(folder, c) for name in names for c in present if c.lower() == name]
        return list(self._subfolders[key])

    def walk(self, top: str, readable_only: bool = False) -> Iterator[str]:
        """Yield a folder and all below it, following links but visiting each folder once."""
        seen, pending = set(), [top]
        while pending:
            folder = pending.pop()
            if readable_only and not os.access(folder, os.R_OK | os.X_OK):
                continue
            if (real := os.path.realpath(folder)) not in seen:
                seen.add(real)
                yield folder
                pending += [os.path.join(folder, name) for name in reversed(self.listing(folder).folders)]

    def locate_images(self, typed: Sequence[str], bases: Sequence[str]) -> list[str]:
        """Return the path of each image in a list, or "" where there is none. The suffix may be left off.

        Images that were typed with one folder are all taken from one folder: the first to hold most of them.
        """
        groups: dict[str, dict[int, str]] = {}
        for index, path in enumerate(typed):
            folder, _, name = tidy(path).rpartition("/")
            groups.setdefault(folder, {})[index] = name
        paths = [""] * len(typed)
        for typed_folder, names in groups.items():
            best: dict[int, str] = {}
            for folder in self._places(typed_folder, bases):
                table, prefix = self._image_table(folder), os.path.join(folder, "")
                found = {
                    index: prefix + actual
                    for index, name in names.items()
                    if (actual := table.get(name) or table.get(folded(name)))
                }
                best = max(best, found, key=len)
                if 2 * len(best) > len(names):
                    break
            for index, path in best.items():
                paths[index] = path
        return paths

    def _places(self, typed_folder: str, bases: Sequence[str]) -> Iterator[str]:
        """Yield the folders of images that a typed one may mean. It is shortened only while it is found nowhere."""
        for tail in [typed_folder, *tails(typed_folder)]:
            is_found = False
            for folder in filter(self._image_table, (self.spelt(join(base, tail)) for base in bases)):
                is_found = True
                yield folder
            if is_found:
                return

    def _image_table(self, folder: str) -> dict[str, str]:
        """Map the ways to write each image's name to the name itself. Exact ones win."""
        if folder not in self._image_tables:
            try:
                listing = self.listing(folder)
            except InputError:
                listing = Listing()
            table = {stem(name): name for name in listing.images} | {folded(name): name for name in listing.images}
            self._image_tables[folder] = table | {name: name for name in listing.images}
        return self._image_tables[folder]


def _holds_runs(entry: os.DirEntry[str]) -> bool:
    """A command started in a dataset's folder leaves its plots and predicted labels there."""
    return entry.name == "runs" and any(os.path.isdir(os.path.join(entry.path, kind)) for kind in _RUN_KINDS)


def _list(folder: str) -> Listing:
    listing = Listing()
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.name[0] != "." and entry.name not in _CLUTTER and not _holds_runs(entry):
                    (listing.folders if entry.is_dir() else listing.files).append(entry.name)
    except PermissionError as error:
        raise InputError(f"{folder}: {error.strerror}") from error
    except (OSError, ValueError):  # absent, a file, or not a possible name
        return Listing()
    listing.files.sort()
    listing.folders.sort()
    listing.images = [name for name in listing.files if suffix(name) in IMAGE_SUFFIXES]
    return listing
