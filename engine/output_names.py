"""What outputs are called: valid as paths, never shared by two inputs or classes, and never the name of an input."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from ..data.files.paths import folded
from ..data.sources.find import Source
from ..utils.errors import InputError

MAX_NAME_BYTES = 200  # of the usual 255; frame numbers and suffixes follow
MAX_HINT_CHARACTERS = 8
_UNSAFE = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*]|^[. ]|[. ]$')
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com[1-9]|lpt[1-9])(\..*)?", re.IGNORECASE)
# What a label file cannot say of its image: lists and XML lose or refuse these, and readers pass over hidden files.
_LOST_IN_LABELS = re.compile(r"[\x00-\x1f\x85\u2028\u2029\ud800-\udfff/\\]|^[.#\s]|\s$")
_CLASS_LIST_STEM = "classes"  # as a label file, it would be taken for the list of class names
_LONGEST_NUMBERING = "_999999999_999999.jpeg"  # what can follow a stem: a frame's number, a crop's, and a suffix

NameKey = Callable[[str], str]  # gives equal text for two names that mean the same file


def safe_name(text: str) -> str:
    """Return text as one visible file or folder name that any system accepts."""
    name = _UNSAFE.sub("_", _shortened(text))
    if not name or _WINDOWS_DEVICE.fullmatch(name):
        return f"_{name}"
    return name


def _shortened(text: str) -> str:
    return text.encode(errors="replace")[:MAX_NAME_BYTES].decode(errors="ignore")


class FileSystem:
    """The names that an existing folder can hold. File systems differ, even on one machine, so it tries them out."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._verdicts: dict[str, bool] = {}

    def kept_name(self, name: str, ending: str = "") -> str:
        """Return an input's name unchanged if a file can be called `name + ending`, or else a safe name."""
        if safe_name(name) == name:
            return name
        pattern = name + ending
        if not _WINDOWS_DEVICE.fullmatch(pattern):
            pattern = re.sub("[A-Za-z0-9]", "x", pattern)  # one trial then serves a folder full of timestamps
        if pattern not in self._verdicts:
            self._verdicts[pattern] = self._accepts(pattern)
        return name if self._verdicts[pattern] else safe_name(name)

    @cached_property
    def key(self) -> NameKey:
        """How names are compared: exactly, or whatever their case and Unicode form."""
        with TemporaryDirectory(prefix=".", dir=self._folder) as trial:
            Path(trial, "a").touch()
            ignores_case = Path(trial, "A").exists()
        return folded if ignores_case else str

    def _accepts(self, name: str) -> bool:
        with TemporaryDirectory(prefix=".", dir=self._folder) as trial:
            try:
                os.mkdir(os.path.join(trial, name))
            except OSError:
                return False
            return os.listdir(trial) == [name]  # Windows drops a final dot without a word


def distinct(
    names: Sequence[str], hints: Sequence[str] = (), clips: Sequence[bool] = (), key: NameKey = folded
) -> list[str]:
    """Return the names with each repeat extended: by its hint where it has one, or else by a number.

    A name that is marked in `clips` also needs `<name>_<frame>` to be free.
    """
    given = {key(name) for name in names}
    numbered = {match[1] for name in given if (match := re.fullmatch(r"(.*)_[0-9]+", name))}
    taken: set[str] = set()
    counters: dict[str, Iterator[int]] = defaultdict(lambda: count(2))
    result = []
    for index, name in enumerate(names):
        hint = hints[index] if hints else ""
        is_clip = clips[index] if clips else False
        blocked = numbered if is_clip else set()
        if key(name) in taken or key(name) in blocked:
            base = _with_room_to_grow(name)
            name = f"{base}-{hint}" if hint else base
            while any(key(name) in used for used in (given, taken, blocked)):
                name = f"{base}-{next(counters[key(base)])}"
        taken.add(key(name))
        result.append(name)
    return result


def _with_room_to_grow(path: str) -> str:
    parents, slash, name = path.rpartition("/")
    return parents + slash + _shortened(name)


def class_folders(names: Mapping[int, str]) -> dict[int, str]:
    """Return a folder's name for each class index."""
    folders = distinct([safe_name(name) for name in names.values()])
    return dict(zip(names, folders, strict=True))


def output_stems(sources: Sequence[Source], folder: Path, numbered: bool = False) -> dict[Source, str]:
    """Return the path of each source's outputs inside the existing `folder`, without a suffix.

    A file keeps its stem where the file system allows it, so that its label file pairs with it. If files in different
    folders share a stem, every path keeps its folders. With `numbered`, images too leave room for numbers.
    """
    sources = [source for source in sources if source.kind != "broken"]
    file_system = FileSystem(folder)
    key = file_system.key
    stems = {source: _own_stem(source, file_system, numbered) for source in sources}

    homes = {source: os.path.dirname(os.path.abspath(source.location)) for source in sources if source.local}
    different_stems = {key(stems[source]) for source in homes}
    different_places = {(home, key(stems[source])) for source, home in homes.items()}
    if len(different_places) > len(different_stems):
        mirrored = _mirrored_folders(set(homes.values()), file_system)
        for source, home in homes.items():
            stems[source] = "/".join([*mirrored[home], stems[source]])

    hints = [re.sub(r"[^A-Za-z0-9]", "", source.suffix)[:MAX_HINT_CHARACTERS] for source in sources]
    clips = [source.kind != "image" for source in sources]
    return dict(zip(sources, distinct(list(stems.values()), hints, clips, key), strict=True))


def image_stems(paths: Sequence[str], folder: Path) -> list[str]:
    """As `output_stems`, for image files. A stem may hold folders, which the caller creates."""
    sources = [Source("image", path, path, *os.path.splitext(os.path.basename(path))) for path in paths]
    return list(output_stems(sources, folder).values())


def dataset_stems(sources: Sequence[Source], folder: Path) -> dict[Source, str]:
    """As `output_stems`, for a dataset with all its images in one folder: `a/1` becomes `a_1`."""
    stems = output_stems(sources, folder)
    file_system = FileSystem(folder)
    names = [_CLASS_LIST_STEM]
    clips = [False]
    for source, stem in stems.items():
        names.append(file_system.kept_name(_LOST_IN_LABELS.sub("_", stem), _longest_ending(source, ".json")))
        clips.append(source.kind != "image")
    _, *names = distinct(names, clips=clips, key=file_system.key)
    return dict(zip(stems, names, strict=True))


def _own_stem(source: Source, file_system: FileSystem, numbered: bool) -> str:
    if not source.local:
        return safe_name(source.stem)
    return file_system.kept_name(source.stem, _longest_ending(source, ".txt", numbered))


def _longest_ending(source: Source, label_suffix: str, numbered: bool = False) -> str:
    if numbered or source.kind != "image":
        return _LONGEST_NUMBERING
    return max(label_suffix, source.suffix, key=len)


def _mirrored_folders(homes: set[str], file_system: FileSystem) -> dict[str, list[str]]:
    """Return the names on the way to each absolute path, from below the deepest folder that all of them share."""
    parts = {home: home.split(os.sep) for home in homes}
    shared = 0
    for names_at_one_depth in zip(*parts.values(), strict=False):
        if len(set(names_at_one_depth)) > 1:
            break
        shared += 1
    return {home: [file_system.kept_name(name) for name in parts[home][shared:] if name] for home in homes}


class InputFiles:
    """The files being read, which no output may replace under any of their names."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = paths

    def checked_output(self, output: Path) -> Path:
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
