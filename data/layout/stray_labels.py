"""Find labels that are not where their images' would be, as when only one of the two is sorted into subfolders."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from urllib.parse import unquote

from ...utils.errors import InputError
from ..files.finder import Finder
from ..files.paths import folded, folders_above, is_within, split_named, stem, suffix
from ..formats.registry import label_files_in
from ..images import IMAGE_SUFFIXES
from .folder_names import IMAGE_FOLDERS, LABEL_FOLDERS, is_image_folder
from .pairing import NOT_LABELS, Pairs, pair_labels

_LABEL_TREE = re.compile(rf"({'|'.join(LABEL_FOLDERS)})([-_ ].*)?", re.IGNORECASE)  # makesense: labels_PROJECT_DATE


@dataclass
class _Group:
    """Images and unused label files that have one name."""

    images: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)


def pair_strays(unlabelled: dict[str, int], pairs: Pairs, entry: str, root: str, finder: Finder) -> int:
    """Give images, by their index in `pairs`, the unused label file of their name. Return how many got one."""
    label_trees, image_trees = _trees(unlabelled, entry, root, finder)
    wanted = set(map(_common_name, unlabelled))
    files = _unused_files(label_trees, wanted, pairs, finder)
    if not files:
        return 0
    # Splits reuse names, so such a file often has an image of its own that is not among ours.
    nearby_images = [image for folder in _walk(image_trees, finder) for image in finder.images(folder)]
    used = pair_labels(nearby_images, pairs.formats, finder).used
    files = [file for file in files if os.path.basename(file) not in used[os.path.dirname(file)]]
    rivals = [image for image in nearby_images if _common_name(image) in wanted]

    top = os.path.commonpath([*label_trees, *unlabelled])
    suffixes = [label_format.suffix for label_format in pairs.formats]
    count = 0
    for group in _groups(dict.fromkeys([*unlabelled, *rivals]), files, top):
        for image in group.images:
            if image not in unlabelled:
                continue
            index = unlabelled[image]
            if doubt := _doubt(image, group, top):
                pairs.problems.append((index, f"{group.files[0]}: {doubt}; arrange the labels as the images are"))
            else:
                count += 1
            for file in sorted(group.files[: len(suffixes)], key=lambda file: suffixes.index(suffix(file))):
                pairs.offer(index, file)
    return count


def _common_name(path: str) -> str:
    """Return what a.jpg, A.txt and a.jpg.txt have in common."""
    file_name = path.rpartition(os.sep)[2]
    name = stem(folded(unquote(file_name)))
    return stem(name) if suffix(name) in IMAGE_SUFFIXES else name


def _trees(images: Iterable[str], entry: str, root: str, finder: Finder) -> tuple[list[str], list[str]]:
    """Return the folders under which these images' labels may be, and those with other images that could own them."""
    label_trees = []
    image_trees = []
    if os.path.isdir(entry):
        label_trees.append(entry)
        image_trees.append(entry)
    parents = set()
    for folder in folders_above(images):
        if is_within(folder, root):
            parents.add(folder)
        # Above the dataset, only the folder that holds `images` or the split itself has to do with it.
        if folder == entry or is_image_folder(folder):
            parents.add(os.path.dirname(folder))
    for parent in sorted(parents):
        with suppress(InputError):  # it need not be readable
            names = list(filter(_LABEL_TREE.fullmatch, finder.listing(parent).folders))
            if names:
                label_trees += [os.path.join(parent, name) for name in names]
                image_trees += finder.subfolders(parent, IMAGE_FOLDERS) or [parent]
    return label_trees, image_trees


def _walk(trees: Sequence[str], finder: Finder) -> list[str]:
    folders = (folder for tree in trees for folder in finder.walk(tree, readable_only=True))
    return list(dict.fromkeys(folders))


def _unused_files(trees: Sequence[str], wanted: set[str], pairs: Pairs, finder: Finder) -> list[str]:
    """Return the label files under these folders that have a wanted name and no image yet."""
    files = []
    for folder, label_format in product(_walk(trees, finder), pairs.formats):
        used = pairs.used[folder]
        for name in label_files_in(folder, label_format, finder):
            if name not in used and _common_name(name) in wanted and not NOT_LABELS.match(name):
                files.append(os.path.join(folder, name))
    return files


def _split_of(path: str, top: str) -> str | None:
    """Return the split that the nearest of a file's folders below `top` is named for."""
    folders = os.path.dirname(path)[len(top) :].split(os.sep)
    for folder in reversed(folders):
        if split := split_named(folder):
            return split
    return None


def _groups(images: Iterable[str], files: Iterable[str], top: str) -> list[_Group]:
    """Return the groups that have both images and files. Where a split has both, they are a group of their own."""
    image_keys = {image: (_common_name(image), _split_of(image, top)) for image in images}
    file_keys = {file: (_common_name(file), _split_of(file, top)) for file in files}
    complete = set(image_keys.values()) & set(file_keys.values())
    groups: dict[tuple[str, str | None], _Group] = defaultdict(_Group)

    def group_of(name: str, split: str | None) -> _Group:
        if (name, split) in complete:
            return groups[name, split]
        return groups[name, None]

    for image, (name, split) in image_keys.items():
        group_of(name, split).images.append(image)
    for file, (name, split) in file_keys.items():
        group_of(name, split).files.append(file)
    return [group for group in groups.values() if group.images and group.files]


def _doubt(image: str, group: _Group, top: str) -> str:
    """Say why the group's first file may not be this image's, or return "" if it surely is."""
    for rival in group.images:
        if rival != image:
            return f"could belong to {image} or to {rival}"
    first = group.files[0]
    for file in group.files:
        if stem(file) != stem(first):
            return f"this or {file} could hold the labels of {image}"
    image_split = _split_of(image, top)
    file_split = _split_of(first, top)
    if image_split and file_split and image_split != file_split:
        return f"has no image, and {image} in another split has no labels"
    return ""
