"""Read a text file that lists a split's images, one per line."""

import os
import re
from pathlib import Path

from ..files.finder import Finder
from ..files.text import read_text
from ..formats.values import shown
from ..limits import MAX_LIST_BYTES
from .folder_names import IMAGE_FOLDERS

_CLASS_LIST = re.compile(r".+_(?P<split>train|val|test)\.txt", re.IGNORECASE)
_PRESENCE_FLAG = re.compile(r"\s(-1|0|1)$")


def split_of_class_list(file: str) -> str | None:
    """Return the split of a list named like Pascal VOC's `cat_train.txt`, which flags the images that have a cat."""
    match = _CLASS_LIST.fullmatch(os.path.basename(file))
    return match["split"].lower() if match else None


def read_image_list(file: str, root: str, finder: Finder) -> tuple[list[str], list[str]]:
    """Return the listed images that exist, and a problem for each one that does not."""
    lines = read_text(file, MAX_LIST_BYTES).splitlines()
    typed = {}
    for line_number, line in enumerate(map(str.strip, lines), 1):
        if line and not line.startswith("#"):
            typed[line_number] = line
    if split_of_class_list(file) and all(map(_PRESENCE_FLAG.search, typed.values())):
        typed = {line_number: _PRESENCE_FLAG.sub("", line).rstrip() for line_number, line in typed.items()}
    found = finder.locate_images(list(typed.values()), _bases(Path(file).parent, root, finder))
    problems = []
    for (line_number, line), image in zip(typed.items(), found, strict=True):
        if not image:
            problems.append(f"{file}:{line_number}: the image {shown(line)} is not found")
    return list(filter(None, found)), problems


def _bases(folder: Path, root: str, finder: Finder) -> list[str]:
    """Return where the paths of a list in `folder` may start, likeliest first."""

    def image_folders(parents: list[str]) -> list[str]:
        return [path for parent in parents for path in finder.subfolders(parent, IMAGE_FOLDERS)]

    nearby = [str(folder), root, str(folder.parent)]
    voc_roots = [str(above.parent) for above in (folder, folder.parent) if above.name.lower() == "imagesets"]
    if voc_roots:
        bases = [*image_folders(voc_roots), *voc_roots, *nearby, os.getcwd()]
    else:
        bases = [*nearby, os.getcwd(), *image_folders(nearby)]
    return list(dict.fromkeys(bases))
