"""The folders in which the label files of a folder of images are looked for."""

import os
from collections.abc import Callable
from typing import NamedTuple

from ..files.finder import Finder
from .folder_names import LABEL_FOLDERS, is_image_folder


class PlaceRule(NamedTuple):
    """One way to keep labels. `find` takes a folder of images, and returns folders that need not exist."""

    name: str
    find: Callable[[str, Finder], list[str]]
    is_shared: bool = False  # whether other folders of images may keep their labels there too


def _mirrored(folder: str, finder: Finder) -> list[str]:
    """`images/train/day` has `labels/train/day`."""
    places = []
    below = ""
    while name := os.path.basename(folder):
        parent = os.path.dirname(folder)
        if is_image_folder(folder):
            for labels in finder.subfolders(parent, LABEL_FOLDERS):
                places.append(os.path.normpath(os.path.join(labels, below)))
        below = os.path.join(name, below)
        folder = parent
    return places


def _beside(folder: str, _finder: Finder) -> list[str]:
    return [folder]


def _inside(folder: str, finder: Finder) -> list[str]:
    """`train` has `train/labels`."""
    return finder.subfolders(folder, LABEL_FOLDERS)


def _same_name_under_labels(folder: str, finder: Finder) -> list[str]:
    """`train` has `labels/train`."""
    parent, name = os.path.split(folder)
    return [os.path.join(labels, name) for labels in finder.subfolders(parent, LABEL_FOLDERS)]


def _renamed(folder: str, finder: Finder) -> list[str]:
    """`train_images` has `train_labels`."""
    parent, name = os.path.split(folder)
    if "images" not in name.lower():
        return []
    return finder.subfolders(parent, [name.lower().replace("images", word) for word in LABEL_FOLDERS])


def _one_for_all_splits(folder: str, finder: Finder) -> list[str]:
    """`train` and `images/train` have `labels`."""
    parent = os.path.dirname(folder)
    places = finder.subfolders(parent, LABEL_FOLDERS)
    if is_image_folder(parent):
        places += finder.subfolders(os.path.dirname(parent), LABEL_FOLDERS)
    return places


# Where an image has label files in several places, the earlier rule wins.
PLACE_RULES = (
    PlaceRule("a labels folder that mirrors the images folder", _mirrored),
    PlaceRule("beside the images", _beside),
    PlaceRule("a labels folder among the images", _inside),
    PlaceRule("a folder of the same name under labels", _same_name_under_labels),
    PlaceRule("a folder with labels in its name in place of images", _renamed),
    PlaceRule("one labels folder for all splits", _one_for_all_splits, is_shared=True),
)


def own_label_folders(folder: str, finder: Finder) -> list[str]:
    """Return where the labels of only this folder's images may be, best first."""
    places: list[str] = []
    for rule in PLACE_RULES:
        if not rule.is_shared:
            places += map(finder.as_on_disk, rule.find(folder, finder))
    return list(dict.fromkeys(places))


def shared_label_folders(folder: str, finder: Finder) -> list[str]:
    """Return where the labels of this folder's images may be among those of others, best first."""
    own = own_label_folders(folder, finder)
    places = []
    for rule in PLACE_RULES:
        if rule.is_shared:
            places += rule.find(folder, finder)
    return [place for place in places if place not in own]
