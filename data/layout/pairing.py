"""Pair each image with the label file of its name."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import product
from urllib.parse import unquote

from ..files.finder import Finder
from ..files.paths import folded, stem, suffix
from ..formats.annotations import Problem
from ..formats.base import PerImageFormat
from ..formats.registry import is_empty, label_files_in
from .label_places import own_label_folders, shared_label_folders

NOT_LABELS = re.compile(r"readme|(_?classes|labels|license|notes|train|trainval|val|valid|test)\.", re.IGNORECASE)


@dataclass
class Pairs:
    """The label files of some images."""

    files: list[str]  # each image's label file, or ""
    formats: Sequence[PerImageFormat]  # the preferred one first
    problems: list[Problem] = field(default_factory=list)
    orphans: list[str] = field(default_factory=list)  # label files that belong to no image
    passed_over: list[str] = field(default_factory=list)  # an image's second label file: in the same format, or empty
    used: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # by folder, the files with an image
    # By folder of images: how many of them have a label file in its own places, and the other label files there.
    match_counts: Counter[str] = field(default_factory=Counter)
    unmatched: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def unused_files(self) -> list[str]:
        """Return the `unmatched` files that no image has got in another way."""
        files = dict.fromkeys(file for files in self.unmatched.values() for file in files)
        if not files:
            return []
        taken = {*self.files, *self.passed_over}
        unused = [file for file in files if file not in taken]
        return [file for file in unused if os.path.basename(file) not in self.used[os.path.dirname(file)]]

    def offer(self, index: int, file: str) -> None:
        """An image keeps the first file that it is offered, unless that is empty and a later one is not."""
        first = self.files[index]
        if not first:
            self.files[index] = file
        elif is_empty(first) and not is_empty(file):
            self.files[index] = file
            self.passed_over.append(first)
        elif suffix(first) == suffix(file):
            self.passed_over.append(file)


def pair_labels(images: Sequence[str], formats: Sequence[PerImageFormat], finder: Finder) -> Pairs:
    """Find each image's label file, preferring the earlier of `formats`."""
    indices_by_folder: dict[str, dict[str, int]] = {}
    for index, image in enumerate(images):
        folder, _, name = image.rpartition(os.sep)
        indices_by_folder.setdefault(folder, {})[name] = index

    @cache
    def label_files(place: str, label_format: PerImageFormat) -> _LabelFiles:
        return _LabelFiles(place, label_format, finder)

    pairs = Pairs([""] * len(images), formats)
    for folder, indices in indices_by_folder.items():
        # All the folder's images count, listed or not: an unlisted one's labels are neither orphans nor another's.
        all_images = finder.listing(folder).images
        for label_format, place in product(formats, own_label_folders(folder, finder)):
            candidates = label_files(place, label_format)
            matches = candidates.match(all_images)
            unmatched = candidates.unmatched(matches)
            pairs.unmatched[folder] += unmatched
            if matches:  # otherwise these files may have nothing to do with the images
                _assign(matches, indices, place, pairs)
                pairs.orphans += unmatched
                pairs.match_counts[folder] = max(pairs.match_counts[folder], len(matches))
        # Splits often reuse file names, so a folder that others may share serves only where there are no other labels.
        if any(pairs.files[index] for index in indices.values()):
            continue
        for label_format, place in product(formats, shared_label_folders(folder, finder)):
            matches = label_files(place, label_format).match(all_images)
            _assign(matches, indices, place, pairs)
    _report_shared_files(images, pairs)
    return pairs


class _LabelFiles:
    """The files of one format in one folder."""

    def __init__(self, place: str, label_format: PerImageFormat, finder: Finder) -> None:
        self.place = place
        self.suffix = label_format.suffix
        length = len(self.suffix)
        self.by_stem = {name[:-length]: name for name in label_files_in(place, label_format, finder)}

    @cached_property
    def by_loose_stem(self) -> dict[str, str]:
        # Label Studio names a label file after its image's URL, with %20 for a space.
        return {folded(unquote(key)).removesuffix(self.suffix): name for key, name in self.by_stem.items()}

    def match(self, images: list[str]) -> dict[str, str]:
        """Match `a.jpg` with `a.txt`, or failing that with `A.txt`, `a.jpg.txt` or `a.txt.txt`."""
        if not self.by_stem:
            return {}
        matches = {image: file for image in images if (file := self.by_stem.get(stem(image)))}
        if len(matches) == len(images):
            return matches
        taken = set(matches.values())
        for image in images:
            if image in matches:
                continue
            file = self.by_loose_stem.get(folded(image)) or self.by_loose_stem.get(folded(stem(image)))
            if file and file not in taken:
                matches[image] = file
        return matches

    def unmatched(self, matches: dict[str, str]) -> list[str]:
        unmatched = set(self.by_stem.values()).difference(matches.values())
        return [os.path.join(self.place, name) for name in sorted(unmatched) if not NOT_LABELS.match(name)]


def _assign(matches: dict[str, str], indices: dict[str, int], place: str, pairs: Pairs) -> None:
    prefix = os.path.join(place, "")
    pairs.used[place].update(matches.values())
    for image, file in matches.items():
        if image in indices:
            pairs.offer(indices[image], prefix + file)


def _report_shared_files(images: Sequence[str], pairs: Pairs) -> None:
    """One label file fits both `a.jpg` and `a.png`."""
    shared = {file for file, count in Counter(pairs.files).items() if file and count > 1}
    if not shared:
        return
    owners = defaultdict(list)
    for index, file in enumerate(pairs.files):
        if file in shared:
            owners[file].append(index)
    for file, indices in owners.items():
        for index in indices:
            other = next(images[rival] for rival in indices if rival != index)
            pairs.problems.append((index, f"{file}: could belong to {images[index]} or to {other}; rename one image"))
