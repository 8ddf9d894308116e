"""What a dataset says of itself in a YAML or a Darknet `.data` file: its splits and classes."""

import os
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from ...utils.console import log
from ...utils.errors import InputError, as_input_error
from ..files.paths import KEY_ALIASES, SPLITS, in_any_case, is_absolute, join, tails, tidy
from ..files.yaml_files import read_yaml
from ..formats.annotations import shown
from ..formats.darknet import read_darknet_data
from .class_names import checked_names, numbered_names, read_names_file, whole_number

_KEYS = (*SPLITS, "path", "names", "nc", "parents", "download", "category_ids", "kpt_shape")


@dataclass
class Description:
    source: Path  # the file or folder that the user named
    root: str  # where relative paths start
    splits: dict[str, list[str]]  # each split's folders, image lists or COCO JSON files, as typed
    typed_root: str | None = None
    names: list[str] | None = None
    class_count: int | None = None
    parents: Any = None
    category_ids: list[int] | None = None
    keypoints: bool | None = None  # None where the dataset does not say
    urls: list[str] = field(default_factory=list)
    has_download_script: bool = False
    # Roboflow writes ../train/images for ./train/images, and Darknet's paths start from wherever it was run.
    paths_are_loose: bool = False

    def locate(self, typed: str) -> str | None:
        """Return the absolute path of something that the description names, if it exists."""
        path = tidy(typed)
        literal = join(self.root, path)
        may_be_stale = self.paths_are_loose or is_absolute(path) or path.startswith("../")
        moved = [join(self.root, tail) for tail in tails(path) if tail] if may_be_stale else []
        found = [place for place in map(in_any_case, (literal, *moved)) if place]
        inner = join(self.root, path.removeprefix("../"))
        if path.startswith("../") and literal in found and inner in found and not os.path.samefile(literal, inner):
            if self.paths_are_loose:
                return inner
            raise InputError(f"{self.source}: {typed!r} could mean {literal} or {inner}; write the full path")
        return found[0] if found else None

    def entries(self) -> list[str]:
        """Return the folders and files of all splits, as typed."""
        return [entry for entries in self.splits.values() for entry in entries]

    def has_any_split(self) -> bool:
        return any(map(self.locate, self.entries()))


def describe_file(source: Path) -> Description:
    """Read a dataset YAML or a Darknet `.data` file."""
    is_darknet = source.suffix.lower() == ".data"
    with as_input_error(source):
        settings = _known_settings(source, read_darknet_data(source) if is_darknet else read_yaml(source))
        splits = {split: _texts(settings[split], split) for split in SPLITS if settings.get(split)}
        description = Description(source, str(source.parent), splits, parents=settings.get("parents"))
        description.paths_are_loose = is_darknet or "roboflow" in settings
        description.keypoints = bool(settings["kpt_shape"]) if "kpt_shape" in settings else None
        downloads = _texts(settings.get("download") or [], "download")
        description.urls = [url for url in downloads if _is_url(url)]
        if len(description.urls) < len(downloads):
            description.urls, description.has_download_script = [], True
        _choose_root(description, settings.get("path"))
        _read_classes(description, settings)
    return description


def _is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://")) and len(text.split()) == 1


def _known_settings(source: Path, typed: dict[str, Any]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for typed_key, value in typed.items():
        key = KEY_ALIASES.get(typed_key.lower(), typed_key.lower())
        if value is not None and settings.setdefault(key, value) != value:
            raise ValueError(f"{typed_key!r} gives {key} a second, different value; keep one")
    for key in settings.keys() - _KEYS:
        if close := get_close_matches(key, [known for known in _KEYS if known not in settings], n=1, cutoff=0.75):
            log.warning(f"{source}: the key {key!r} is ignored. Did you mean {close[0]!r}?")
    return settings


def _texts(value: Any, key: str) -> list[str]:
    values = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in values):
        raise ValueError(f"{key} takes one value or a list of them, not {shown(value)}")
    return [item.strip(" \n") for item in values]


def _choose_root(description: Description, typed: Any) -> None:
    """Take the first place that holds any split. All splits share it, so none is borrowed from another dataset."""
    if not isinstance(typed, str | None):
        raise ValueError(f"path takes one folder, not {shown(typed)}")
    description.typed_root = typed
    folder, path = description.root, tidy(typed or ".")
    # ultralytics/yolov3 counts from its checkout, which is the current folder or the one above data/.
    roots = [join(base, path) for base in (folder, os.getcwd(), os.path.dirname(folder))]
    # A stale `path`: the file now lies in the dataset or beside it.
    moved = [join(folder, tail) for tail in [*tails(path), ""]] if typed else []
    if description.urls:  # only the place that `path` names counts as downloaded
        moved = [root for root in moved if os.path.basename(root) == os.path.basename(roots[0])]
    for description.root in [*roots, *moved]:
        if description.has_any_split():
            return
    description.root = roots[0]


def _read_classes(description: Description, settings: dict[str, Any]) -> None:
    names = settings.get("names")
    if isinstance(names, str):
        # Darknet's cfg/coco.data names data/coco.names, and comes without the images that would show the root.
        nearby = (join(str(folder), tidy(names)) for folder in description.source.parents[:2])
        file = description.locate(names) or next(filter(os.path.isfile, nearby), "")
        if not os.path.isfile(file):
            raise ValueError(f"names is {shown(names)}, which is neither a file nor a list such as [cat, dog]")
        description.names = read_names_file(file)
    elif names is not None:
        description.names = checked_names(names)
    if "nc" in settings:
        description.class_count = len(numbered_names(whole_number(settings["nc"], "nc")))
    if "category_ids" in settings:
        ids = _texts(settings["category_ids"], "category_ids")
        description.category_ids = [whole_number(value, "the category id") for value in ids]
        if len(set(description.category_ids)) != len(ids) or len(ids) != len(description.names or ()):
            raise ValueError("category_ids needs one id of its own for each of the names")
