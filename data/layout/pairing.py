"""Pair each image with its label file."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import product
from urllib.parse import unquote

from ...utils.errors import InputError
from ..files.paths import Finder, folded, stem, suffix
from ..files.text import read_bytes
from ..limits import MAX_LABEL_FILE_BYTES

IMAGE_FOLDERS = ("images", "jpegimages", "image", "imgs", "img")
LABEL_FOLDERS = ("labels", "annotations", "label", "annotation", "annots", "xmls", "xml")
NOT_LABELS = re.compile(r"readme|(_?classes|labels|license|notes|train|trainval|val|valid|test)\.", re.IGNORECASE)


@dataclass
class Pairs:
    files: list[str]  # each image's label file, or ""
    suffixes: Sequence[str]  # the preferred one first
    problems: list[tuple[int, str]] = field(default_factory=list)  # an image's index, and the message
    orphans: list[str] = field(default_factory=list)  # label files that belong to no image
    passed_over: list[str] = field(default_factory=list)  # an image's second label file: in the same format, or empty
    used: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # by folder, the files with an image

    def offer(self, index: int, file: str) -> None:
        """An image keeps the first file that it is offered, unless that is empty and a later one is not."""
        if not (first := self.files[index]):
            self.files[index] = file
        elif is_empty(first) and not is_empty(file):
            self.files[index] = file
            self.passed_over.append(first)
        elif suffix(first) == suffix(file):
            self.passed_over.append(file)


def is_empty(file: str) -> bool:
    """Say whether a label file has no objects. One that cannot be read is left for its reader to report."""
    try:
        if suffix(file) == ".txt":
            return os.path.getsize(file) < len("0 1 1 1 1")
        return re.search(rb"<object[\s>]", read_bytes(file, MAX_LABEL_FILE_BYTES), re.IGNORECASE) is None
    except (OSError, InputError):
        return False


def label_folders(folder: str, finder: Finder) -> tuple[list[str], list[str]]:
    """Return where the labels of a folder's images may be, best first: places of its own, and ones it may share."""
    own, below, above = [], "", folder
    while (name := os.path.basename(above)) != "":
        above = os.path.dirname(above)
        if name.lower() in IMAGE_FOLDERS:
            own += [os.path.normpath(os.path.join(twin, below)) for twin in finder.subfolders(above, LABEL_FOLDERS)]
        below = os.path.join(name, below)
    parent, name = os.path.split(folder)
    siblings = finder.subfolders(parent, LABEL_FOLDERS)
    own += [folder, *finder.subfolders(folder, LABEL_FOLDERS), *(os.path.join(path, name) for path in siblings)]
    if os.path.basename(parent).lower() in IMAGE_FOLDERS:
        siblings += finder.subfolders(os.path.dirname(parent), LABEL_FOLDERS)
    if "images" in name.lower():  # train_images has train_labels
        own += finder.subfolders(parent, [name.lower().replace("images", word) for word in LABEL_FOLDERS])
    own = list(dict.fromkeys(map(finder.spelt, own)))
    return own, [path for path in siblings if path not in own]


def pair_labels(images: Sequence[str], suffixes: Sequence[str], finder: Finder) -> Pairs:
    """Find each image's label file, preferring the earlier of `suffixes`."""
    by_folder: dict[str, dict[str, int]] = {}
    for index, image in enumerate(images):
        folder, _, name = image.rpartition(os.sep)
        by_folder.setdefault(folder, {})[name] = index
    pairs = Pairs([""] * len(images), suffixes)
    label_files = cache(lambda place, wanted: _LabelFiles(place, wanted, finder))
    for folder, indices in by_folder.items():
        own, shared = label_folders(folder, finder)
        # All the folder's images count, listed or not: an unlisted one's labels are neither orphans nor another's.
        everything = finder.listing(folder).images
        for wanted, place in product(suffixes, own):
            if matches := label_files(place, wanted).match(everything):
                _assign(matches, indices, place, pairs)
                pairs.orphans += label_files(place, wanted).orphans(matches)
        # Splits often reuse file names, so a folder that others may share serves only where there are no other labels.
        if not any(pairs.files[index] for index in indices.values()):
            for wanted, place in product(suffixes, shared):
                _assign(label_files(place, wanted).match(everything), indices, place, pairs)
    _refuse_shared_files(images, pairs)
    return pairs


class _LabelFiles:
    """The files with one suffix in one folder."""

    def __init__(self, place: str, wanted: str, finder: Finder) -> None:
        self.place, self.wanted = place, wanted
        self.by_stem = {name[:-4]: name for name in finder.listing(place).files if name[-4:].lower() == wanted}

    @cached_property
    def by_loose_stem(self) -> dict[str, str]:
        # Label Studio names a label file after its image's URL, with %20 for a space.
        return {folded(unquote(key)).removesuffix(self.wanted): name for key, name in self.by_stem.items()}

    def match(self, images: list[str]) -> dict[str, str]:
        """Match `a.jpg` with `a.txt`, or failing that with `A.txt`, `a.jpg.txt` or `a.txt.txt`."""
        if not self.by_stem:
            return {}
        matches = {image: file for image in images if (file := self.by_stem.get(stem(image)))}
        if len(matches) < len(images):
            taken = set(matches.values())
            for image in (image for image in images if image not in matches):
                file = self.by_loose_stem.get(folded(image)) or self.by_loose_stem.get(folded(stem(image)))
                if file and file not in taken:
                    matches[image] = file
        return matches

    def orphans(self, matches: dict[str, str]) -> list[str]:
        spare = sorted(set(self.by_stem.values()).difference(matches.values()))
        return [os.path.join(self.place, name) for name in spare if not NOT_LABELS.match(name)]


def _assign(matches: dict[str, str], indices: dict[str, int], place: str, pairs: Pairs) -> None:
    prefix = os.path.join(place, "")
    pairs.used[place].update(matches.values())
    for image, file in matches.items():
        if (index := indices.get(image)) is not None:
            pairs.offer(index, prefix + file)


def _refuse_shared_files(images: Sequence[str], pairs: Pairs) -> None:
    shared = {file for file, count in Counter(pairs.files).items() if file and count > 1}
    owners: dict[str, list[int]] = {}
    for index, file in enumerate(pairs.files if shared else ()):
        if file in shared:
            owners.setdefault(file, []).append(index)
    for file, indices in owners.items():
        for index in indices:
            other = images[indices[indices[0] == index]]
            pairs.problems.append((index, f"{file}: could belong to {images[index]} or to {other}; rename one image"))
