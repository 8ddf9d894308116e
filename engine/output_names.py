"""What outputs are called: safe as paths, and never shared by two inputs or two classes."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import count, takewhile
from pathlib import Path

from ..data.files.paths import folded
from ..data.sources.find import Source
from ..utils.errors import InputError

MAX_NAME_BYTES = 200  # of the usual 255; frame numbers and suffixes follow
_UNSAFE = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*]|^[. ]|[. ]$')
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com[1-9]|lpt[1-9])(\..*)?", re.IGNORECASE)


def safe_name(text: str) -> str:
    """Return text as one visible file or folder name that any system accepts."""
    name = _UNSAFE.sub("_", text.encode(errors="replace")[:MAX_NAME_BYTES].decode(errors="ignore"))
    return f"_{name}" if not name or _WINDOWS_DEVICE.fullmatch(name) else name


def distinct(names: Sequence[str], hints: Sequence[str] = (), clips: Sequence[bool] = ()) -> list[str]:
    """Return the names with each repeat, in any case, extended: by its hint where it has one, or else by a number.

    A name marked in `clips` also owns `<name>_<frame>`.
    """
    wanted = {folded(name) for name in names}
    numbered = {match[1] for name in wanted if (match := re.fullmatch(r"(.*)_[0-9]+", name))}
    taken: set[str] = set()
    numbers: dict[str, count] = {}
    result = []
    for index, name in enumerate(names):
        blocked = numbered if clips and clips[index] else ()
        if folded(name) in taken or folded(name) in blocked:
            base = name
            name = f"{base}-{hints[index]}" if hints and hints[index] else base
            while any(folded(name) in used for used in (wanted, taken, blocked)):
                name = f"{base}-{next(numbers.setdefault(folded(base), count(2)))}"
        taken.add(folded(name))
        result.append(name)
    return result


def class_folders(names: Mapping[int, str]) -> dict[int, str]:
    return dict(zip(names, distinct([safe_name(name) for name in names.values()]), strict=True))


def output_stems(sources: Sequence[Source]) -> dict[Source, str]:
    """Return each source's relative path without a suffix. Folders are mirrored when files in them share a name."""
    sources = [source for source in sources if source.kind != "broken"]
    names = {source: safe_name(source.stem) for source in sources}
    folders = {source: os.path.dirname(os.path.abspath(source.location)) for source in sources if source.local}
    homes: dict[str, str] = {}
    if any(homes.setdefault(folded(names[source]), folder) != folder for source, folder in folders.items()):
        levels = zip(*(folder.split(os.sep) for folder in set(folders.values())), strict=False)
        shared = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))
        for source, folder in folders.items():
            names[source] = "/".join([*map(safe_name, filter(None, folder.split(os.sep)[shared:])), names[source]])
    hints = [re.sub(r"[^A-Za-z0-9]", "", source.suffix)[:8] for source in sources]
    clips = [source.kind != "image" for source in sources]
    return dict(zip(sources, distinct(list(names.values()), hints, clips), strict=True))


class InputFiles:
    """The files being read, which no output may replace under any of their names."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = paths

    def spare(self, output: Path) -> Path:
        """Return `output`, or raise if it is one of the inputs."""
        if output.exists() and _identity(output) in self._identities:
            raise InputError(f"{output} is a source, and would be overwritten. Save to another folder")
        return output

    @cached_property
    def _identities(self) -> set[tuple[int, int]]:
        return {_identity(path) for path in self._paths if os.path.exists(path)}


def _identity(path: str | Path) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino
