"""The ways in which labelling tools and public datasets divide a folder into splits. docs/datasets.md lists them."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from ...utils.errors import InputError
from ..files.finder import Finder
from ..files.paths import SPLITS, split_named, stem, suffix
from .coco_files import coco_candidates
from .description import Splits
from .folder_names import IMAGE_FOLDERS, LABEL_FOLDERS
from .image_lists import split_of_class_list

_PLAIN_SPLIT_FOLDER = re.compile(r"(obj_|images?_)?[a-z]+[-_ \d]*(data|images?|set)?", re.IGNORECASE)


class SplitRule(NamedTuple):
    """One layout. `find` returns a folder's splits, or none if the folder is not laid out in this way."""

    name: str
    find: Callable[[str, Finder], Splits]


def _by_split(paths: Sequence[str]) -> Splits:
    """Group paths by the split in their name. A path that is named just for its split wins over `train_old`."""
    splits = {}
    for split in SPLITS:
        named = [path for path in paths if split_named(os.path.basename(path)) == split]
        plainly_named = [path for path in named if Path(path).stem.isalpha()]
        chosen = plainly_named or named
        if len(chosen) > 1:
            raise InputError(f"{chosen[0]} and {chosen[1]} could both be the {split} split; name it in a dataset YAML")
        if chosen:
            splits[split] = chosen
    return splits


def _voc_list_folders(folder: str, finder: Finder) -> list[str]:
    places = []
    for image_sets in finder.subfolders(folder, ["imagesets"]):
        places += [*finder.subfolders(image_sets, ["main"]), image_sets]
    return places


def _voc_lists(folder: str, finder: Finder) -> Splits:
    """`ImageSets/Main/train.txt`, or else `trainval.txt`."""
    for place in _voc_list_folders(folder, finder):
        lists = {}
        for file in finder.files(place):
            name = stem(os.path.basename(file)).lower()
            # Tools that make these lists leave empty ones for the splits that they were given no share for.
            if name.isalpha() and os.path.getsize(file):
                lists[name] = file
        splits = _by_split(list(lists.values()))
        if "train" not in splits and "trainval" in lists:
            splits["train"] = [lists["trainval"]]
            splits.pop("val", None)
        if splits:
            return splits
    return {}


def _voc_class_lists(folder: str, finder: Finder) -> Splits:
    """`ImageSets/Main/cat_train.txt` for each class, and no `train.txt`, as VoTT exports them."""
    splits: Splits = {}
    for place in _voc_list_folders(folder, finder):
        for file in finder.files(place):
            if (split := split_of_class_list(file)) and os.path.getsize(file):
                splits.setdefault(split, []).append(file)
    return splits


def _coco_files(folder: str, finder: Finder) -> Splits:
    """`annotations/instances_train2017.json`."""
    splits = _by_split(coco_candidates(folder, finder))
    if not splits:
        return {}
    return _split_folders(folder, finder) | splits  # ultralytics/yolov3's copy of COCO has a JSON for val alone


def _split_folders(folder: str, finder: Finder) -> Splits:
    """`images/train`, or `train`."""
    for parent in (*finder.subfolders(folder, IMAGE_FOLDERS), folder):
        named = [path for path in finder.children(parent) if split_named(os.path.basename(path))]
        with_images = [path for path in named if _holds_images(path, finder)]
        splits = _by_split(with_images)
        # A folder that is sorted by subject may have train_station/.
        is_plain = any(_PLAIN_SPLIT_FOLDER.fullmatch(os.path.basename(path)) for path in with_images)
        if not is_plain and len(splits) < 2:
            continue
        # A flat folder of images may have a few more in test/.
        if "train" in splits or not finder.listing(parent).images:
            return splits
    return {}


def _holds_images(folder: str, finder: Finder) -> bool:
    return any(finder.listing(below).images for below in finder.walk(folder))


def _split_lists(folder: str, finder: Finder) -> Splits:
    """`train.txt` and `val2017.txt`, which list images."""
    listing = finder.listing(folder)
    image_stems = set(map(stem, listing.images))
    lists = []
    for name in listing.files:
        if suffix(name) != ".txt" or stem(name) in image_stems:
            continue
        if stem(name).rstrip("0123456789").isalpha():
            lists.append(os.path.join(folder, name))
    splits = _by_split(lists)
    return splits if "train" in splits else {}


def _image_and_label_folders(folder: str, finder: Finder) -> Splits:
    """`images` and `labels`. Pictures elsewhere are then masks or previews."""
    if finder.listing(folder).images or not finder.subfolders(folder, LABEL_FOLDERS):
        return {}
    image_folders = finder.subfolders(folder, IMAGE_FOLDERS)
    return {"train": image_folders} if image_folders else {}


# The first rule that finds any split is used. If none does, the whole folder is the train split.
SPLIT_RULES = (
    SplitRule("Pascal VOC's lists", _voc_lists),
    SplitRule("Pascal VOC's lists per class", _voc_class_lists),
    SplitRule("a COCO JSON per split", _coco_files),
    SplitRule("a folder per split", _split_folders),
    SplitRule("a list of images per split", _split_lists),
    SplitRule("folders of images and labels, with no splits", _image_and_label_folders),
)
