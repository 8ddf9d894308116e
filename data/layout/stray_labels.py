"""Find labels that are not where their images' would be, as when only one of the two is sorted into subfolders."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from urllib.parse import unquote

from ...utils.errors import InputError
from ..files.paths import Finder, folded, folders_above, split_named, stem, suffix
from ..images import IMAGE_SUFFIXES
from .pairing import IMAGE_FOLDERS, LABEL_FOLDERS, NOT_LABELS, Pairs, pair_labels

_LABEL_TREE = re.compile(rf"({'|'.join(LABEL_FOLDERS)})([-_ ].*)?", re.IGNORECASE)  # makesense: labels_PROJECT_DATE


def pair_strays(unlabelled: dict[str, int], pairs: Pairs, entry: str, root: str, finder: Finder) -> int:
    """Give images, by their index in `pairs`, the unused label file of their name. Return how many got one."""
    label_trees, image_trees = _trees(unlabelled, entry, root, finder)
    wanted = {_key(image) for image in unlabelled}
    files = [
        os.path.join(folder, name)
        for folder in _walk(label_trees, finder)
        for name in finder.listing(folder).files
        if name not in pairs.used[folder] and suffix(name) in pairs.suffixes
        if _key(name) in wanted and not NOT_LABELS.match(name)
    ]
    if not files:
        return 0
    # Splits reuse names, so such a file often has an image of its own that is not among ours.
    around = [os.path.join(f, name) for f in _walk(image_trees, finder) for name in finder.listing(f).images]
    used = pair_labels(around, pairs.suffixes, finder).used
    files = [file for file in files if os.path.basename(file) not in used[os.path.dirname(file)]]
    top = os.path.commonpath([*label_trees, *unlabelled])
    namesakes = dict.fromkeys([*unlabelled, *(image for image in around if _key(image) in wanted)])
    count = 0
    for images, found in _groups(namesakes, files, top):
        for image in filter(unlabelled.__contains__, images):
            index = unlabelled[image]
            if doubt := _doubt(image, images, found, top):
                pairs.problems.append((index, f"{found[0]}: {doubt}; arrange the labels as the images are"))
            for file in sorted(found[:2], key=lambda file: pairs.suffixes.index(suffix(file))):
                pairs.offer(index, file)
            count += not doubt
    return count


def _key(path: str) -> str:
    """Return what a.jpg, A.txt and a.jpg.txt have in common."""
    name = stem(folded(unquote(path.rpartition(os.sep)[2])))
    return stem(name) if suffix(name) in IMAGE_SUFFIXES else name


def _trees(images: Iterable[str], entry: str, root: str, finder: Finder) -> tuple[list[str], list[str]]:
    """Return the folders under which these images' labels may be, and those with other images that could own them."""
    label_trees = [entry] if os.path.isdir(entry) else []
    image_trees = list(label_trees)
    folders = folders_above(images)
    # Above the dataset, only the folder that holds `images` or the split itself has to do with it.
    homes = {os.path.dirname(f) for f in folders if f == entry or os.path.basename(f).lower() in IMAGE_FOLDERS}
    for home in sorted(homes | {folder for folder in folders if (folder + os.sep).startswith(root + os.sep)}):
        with suppress(InputError):  # it need not be readable
            if names := list(filter(_LABEL_TREE.fullmatch, finder.listing(home).folders)):
                label_trees += [os.path.join(home, name) for name in names]
                image_trees += finder.subfolders(home, IMAGE_FOLDERS) or [home]
    return label_trees, image_trees


def _walk(trees: Sequence[str], finder: Finder) -> list[str]:
    return list(dict.fromkeys(folder for tree in trees for folder in finder.walk(tree, readable_only=True)))


def _split_of(path: str, top: str) -> str | None:
    return next(filter(None, map(split_named, os.path.dirname(path)[len(top) :].split(os.sep)[::-1])), None)


def _groups(images: Collection[str], files: Sequence[str], top: str) -> list[tuple[list[str], list[str]]]:
    """Return images and label files of one name. Where a split has both, they are a group of their own."""
    sides = [{path: (_key(path), _split_of(path, top)) for path in paths} for paths in (images, files)]
    on_both = set(sides[0].values()) & set(sides[1].values())
    groups: dict[tuple[str, str | None], tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, keys in enumerate(sides):
        for path, key in keys.items():
            groups[key if key in on_both else (key[0], None)][side].append(path)
    return [group for group in groups.values() if all(group)]


def _doubt(image: str, images: Sequence[str], files: Sequence[str], top: str) -> str:
    if len(images) > 1:
        return f"could belong to {image} or to {images[images[0] == image]}"
    if other := next((file for file in files if stem(file) != stem(files[0])), None):
        return f"this or {other} could hold the labels of {image}"
    if len({_split_of(image, top), _split_of(files[0], top)} - {None}) > 1:
        return f"has no image, and {image} in another split has no labels"
    return ""
