"""Understand the paths that a dataset holds, though it was made on another machine or has been moved.

Paths are plain strings here: `pathlib` would take seconds for a hundred thousand of them.
"""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from urllib.parse import unquote

SPLITS = ("train", "val", "test")
KEY_ALIASES = {"valid": "val", "validation": "val", "training": "train", "testing": "test"}
_SPLIT_WORD = re.compile(r"(?<![a-z])(train(?:ing)?|val(?:id(?:ation)?)?|test(?:ing)?)(?:set)?(?![a-z])")
_LONGEST_PATH = 1024
_LONGEST_TAIL = 32  # in folders
# Inside YAML's double quotes, the \t of "images\train" has become a tab.
_ESCAPES = dict(zip("\a\b\t\n\v\f\r\x1b\0", "abtnvfre0", strict=True))
_SEPARATORS = str.maketrans({"\\": "/"} | {control: f"/{letter}" for control, letter in _ESCAPES.items()})

Spellings = dict[str, list[str]]  # a folder's entries, by their folded names


def split_named(name: str) -> str | None:
    """Return the one split that a name such as `valid` or `instances_train2017.json` speaks of, if any."""
    splits = {KEY_ALIASES.get(word, word) for word in _SPLIT_WORD.findall(name.lower())}
    return splits.pop() if len(splits) == 1 else None


def tidy(typed: str) -> str:
    """Return a typed path with forward slashes and without quotes around it."""
    path = typed.strip(" ").strip('"')
    if "\\" in path or not path.isprintable():
        return path.translate(_SEPARATORS)
    return path


def decoded_url(path: str) -> str:
    """Return the tidied path within a URL, which is how Label Studio names an image. Other paths lose their %20."""
    address, _, query = path.partition("?")
    if query.startswith("d="):  # /data/local-files/?d=shots/a.jpg
        address = query.removeprefix("d=")
    return tidy(unquote(address))


def join(base: str, path: str) -> str:
    """Return where a tidied path leads from `base`."""
    return os.path.normpath(os.path.join(base, os.path.expanduser(path)))


def is_absolute(path: str) -> bool:
    """Say whether a tidied path is absolute on any system."""
    return path.startswith(("/", "~")) or path[1:3] == ":/"


def is_within(path: str, folder: str) -> bool:
    """Say whether a normalised path is `folder` or lies below it."""
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


def tails(path: str) -> list[str]:
    """Return ever shorter endings of a tidied path, down to "".

    A split's name near the end is never cut off, or a missing `test/images` would be taken for `images`.
    """
    parts = [part for part in path.split("/") if part not in ("", ".")]
    first_start = max(len(parts) - _LONGEST_TAIL, 1)
    last_start = len(parts)
    for index in range(len(parts))[-2:]:
        if split_named(parts[index]):
            last_start = index
    return ["/".join(parts[start:]) for start in range(first_start, last_start + 1)]


def folded(name: str) -> str:
    """Return a file name as Windows and macOS compare it."""
    return unicodedata.normalize("NFC", name).casefold()


def spellings_in(folder: str) -> Spellings:
    """Return a folder's entries by their folded names."""
    spellings: Spellings = {}
    with suppress(OSError):
        for name in os.listdir(folder):
            spellings.setdefault(folded(name), []).append(name)
    return spellings


def in_any_case(path: str, spellings: Callable[[str], Spellings] = spellings_in) -> str | None:
    """Return an absolute path as the disk spells it, if it exists. Windows and macOS forgive wrong capitals."""
    if os.path.exists(path):
        return path
    parent, name = os.path.split(path)
    if not name or len(path) >= _LONGEST_PATH:
        return None
    folder = in_any_case(parent, spellings)
    if not folder:
        return None
    matches = spellings(folder).get(folded(name), [])
    if len(matches) != 1:
        return None
    found = os.path.join(folder, matches[0])
    return found if os.path.exists(found) else None


def suffix(name: str) -> str:
    """Return a file name's suffix in lower case, with its dot."""
    return name[name.rfind(".") :].lower()


def stem(name: str) -> str:
    """Return a file name without its suffix."""
    return name.rpartition(".")[0]


def folders_of(files: Iterable[str]) -> list[str]:
    """Return the folders that hold these files, sorted."""
    return sorted({file.rpartition(os.sep)[0] for file in files})


def folders_above(files: Iterable[str]) -> set[str]:
    """Return every folder that these files are in, at any depth."""
    folders: set[str] = set()
    for folder in folders_of(files):
        while folder not in folders:
            folders.add(folder)
            folder = os.path.dirname(folder)
    return folders
