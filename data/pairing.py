"""Pair each image with its label file."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from .paths import Finder, folded, split_named, stem, suffix

IMAGE_FOLDERS = ("images", "jpegimages", "image", "imgs", "img")
LABEL_FOLDERS = ("labels", "annotations", "label", "annotation", "annots", "xmls", "xml")
_NOT_LABELS = ("classes", "labels", "readme", "license", "notes", "_")


@dataclass
class Pairs:
    files: list[str]  # each image's label file, or ""
    problems: list[tuple[int, str]] = field(default_factory=list)  # an image's index, and the message
    orphans: list[str] = field(default_factory=list)  # label files that belong to no image
    passed_over: list[str] = field(default_factory=list)  # an image's second label file in the same format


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
    own = list(dict.fromkeys(own))
    return own, [path for path in siblings if path not in own]


def pair_labels(images: Sequence[str], suffixes: Sequence[str], finder: Finder) -> Pairs:
    """Find each image's label file, preferring the earlier of `suffixes`."""
    by_folder: dict[str, dict[str, int]] = {}
    for index, image in enumerate(images):
        folder, _, name = image.rpartition(os.sep)
        by_folder.setdefault(folder, {})[name] = index
    pairs = Pairs([""] * len(images))
    for folder, indices in by_folder.items():
        own, shared = label_folders(folder, finder)
        _pair_in(folder, indices, own, suffixes, finder, pairs, report_orphans=True)
        # Splits often reuse file names, so a folder that others may share serves only where there are no other labels.
        if not any(pairs.files[index] for index in indices.values()):
            _pair_in(folder, indices, shared, suffixes, finder, pairs, report_orphans=False)
    _refuse_shared_files(images, pairs)
    return pairs


def _pair_in(
    folder: str,
    indices: dict[str, int],
    places: list[str],
    suffixes: Sequence[str],
    finder: Finder,
    pairs: Pairs,
    report_orphans: bool,
) -> None:
    # All the folder's images count, listed or not: an unlisted image's labels are neither orphans nor someone else's.
    images = finder.listing(folder).images
    for wanted in suffixes:
        for place in places:
            files = [name for name in finder.listing(place).files if name[-4:].lower() == wanted]
            if not files:
                continue
            matches, unmatched = _match(images, files)
            prefix = os.path.join(place, "")
            for image, file in matches.items():
                if (index := indices.get(image)) is None:
                    continue
                if not pairs.files[index]:
                    pairs.files[index] = prefix + file
                elif suffix(pairs.files[index]) == wanted:
                    pairs.passed_over.append(prefix + file)
            if matches and report_orphans:
                likely_labels = (f for f in unmatched if not (f.lower().startswith(_NOT_LABELS) or split_named(f)))
                pairs.orphans += [prefix + file for file in likely_labels]


def _match(images: list[str], files: list[str]) -> tuple[dict[str, str], list[str]]:
    """Match `a.jpg` with `a.txt`, or failing that with `A.txt`, `a.jpg.txt` or `a.txt.txt`. Also return the rest."""
    by_stem = {name[:-4]: name for name in files}
    matches = {image: file for image in images if (file := by_stem.get(stem(image)))}
    if spare := set(files).difference(matches.values()):
        loose = {folded(name[:-4]).removesuffix(suffix(name)): name for name in sorted(spare)}
        for image in images:
            if image not in matches and (file := loose.get(folded(image)) or loose.get(folded(stem(image)))):
                matches[image] = file
                spare.discard(file)
    return matches, sorted(spare)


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
