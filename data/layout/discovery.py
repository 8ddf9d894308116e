"""Work out a plain folder's splits from the way that labelling tools and public datasets lay them out."""

import os
import re
from dataclasses import replace
from pathlib import Path

from ...utils.errors import InputError
from ..files.paths import SPLITS, Finder, split_named, stem, suffix
from ..files.yaml_files import read_yaml
from .description import Description, describe_file
from .pairing import IMAGE_FOLDERS, LABEL_FOLDERS

YAML_SUFFIXES = (".yaml", ".yml")
_NOT_BOXES = ("captions", "person_keypoints", "image_info", "stuff", "panoptic")
_PLAIN_SPLIT_FOLDER = re.compile(r"(obj_|images?_)?[a-z]+[-_ \d]*(data|images?|set)?", re.IGNORECASE)
_DATASET_FILE = re.compile(r"(?!readme|licen[cs]e).*\.(txt|xml|json|ya?ml|data|names|labels)", re.IGNORECASE)
_MAX_WRAPPING_FOLDERS = 4


def describe_folder(source: Path, finder: Finder) -> Description:
    """Use the folder's own YAML or `.data` file if it has one. A folder with no splits is the train split."""
    folder = _unwrapped(str(source), finder)
    own = _own_description(folder, finder)
    if own and (own.has_any_split() or own.urls):
        return own
    layouts = (_voc_sets, _coco_files, _split_folders, _split_lists)
    splits = next((found for layout in layouts if (found := layout(folder, finder))), None) or _flat(folder, finder)
    return replace(own, root=folder, splits=splits) if own else Description(source, folder, splits)


def coco_candidates(folder: str, finder: Finder) -> list[str]:
    """Return the JSON files in a folder and its annotations folder that could hold the boxes of many images."""
    pictures = {stem(name) for name in finder.listing(folder).images}
    files = [
        os.path.join(place, name)
        for place in (folder, *finder.subfolders(folder, LABEL_FOLDERS))
        for name in finder.listing(place).files
        if suffix(name) == ".json" and stem(name) not in pictures and not name.startswith(_NOT_BOXES)
    ]
    likely = [f for f in files if any(w in os.path.basename(f).lower() for w in ("instances", "coco", "annotation"))]
    return likely or [file for file in files if starts_like_coco(file)]


def starts_like_coco(file: str) -> bool:
    try:
        with open(file, "rb") as stream:
            return re.search(rb'"(images|annotations|categories)"\s*:\s*\[', stream.read(2**16)) is not None
    except OSError:
        return True  # reading it will say what is wrong


def _unwrapped(folder: str, finder: Finder) -> str:
    """Step into the lone folder that unzipping an export often leaves, beside the archive or a README."""
    for _ in range(_MAX_WRAPPING_FOLDERS):
        listing = finder.listing(folder)
        if listing.images or any(map(_DATASET_FILE.fullmatch, listing.files)):
            break
        if len(listing.folders) != 1 or split_named(listing.folders[0]):
            break
        folder = os.path.join(folder, listing.folders[0])
    return folder


def _own_description(folder: str, finder: Finder) -> Description | None:
    files = [Path(folder, name) for name in finder.listing(folder).files if suffix(name) in (*YAML_SUFFIXES, ".data")]
    usual = [file for file in files if file.stem.lower() in ("data", "dataset") and file.suffix != ".data"]
    found = usual or [file for file in files if _describes_a_dataset(file)]
    if len(found) > 1:
        raise InputError(f"{folder}: holds both {found[0].name} and {found[1].name}; give --data the one you mean")
    return describe_file(found[0]) if found else None


def _describes_a_dataset(file: Path) -> bool:
    return file.suffix.lower() == ".data" or not {"train", "names"}.isdisjoint(read_yaml(file))


def _by_split(paths: list[str]) -> dict[str, list[str]]:
    """Group paths by the split in their name. A path that is named just for its split wins over `train_old`."""
    splits = {}
    for split in SPLITS:
        found = [path for path in paths if split_named(os.path.basename(path)) == split]
        plain = [path for path in found if Path(path).stem.isalpha()]
        if len(chosen := plain or found) > 1:
            raise InputError(f"{chosen[0]} and {chosen[1]} could both be the {split} split; name it in a dataset YAML")
        if chosen:
            splits[split] = chosen
    return splits


def _voc_sets(folder: str, finder: Finder) -> dict[str, list[str]]:
    for sets in finder.subfolders(folder, ["imagesets"]):
        for place in (*finder.subfolders(sets, ["main"]), sets):
            files = {name.lower()[:-4]: os.path.join(place, name) for name in finder.listing(place).files}
            # Tools that make these lists leave empty ones for the splits that they were given no share for.
            lists = {name: path for name, path in files.items() if name.isalpha() and os.path.getsize(path)}
            splits = _by_split(list(lists.values()))
            if "train" not in splits and "trainval" in lists:
                splits["train"] = [lists["trainval"]]
                splits.pop("val", None)
            if splits:
                return splits
    return {}


def _coco_files(folder: str, finder: Finder) -> dict[str, list[str]]:
    splits = _by_split(coco_candidates(folder, finder))
    # ultralytics/yolov3's copy of COCO has a JSON for val alone.
    return _split_folders(folder, finder) | splits if splits else {}


def _split_folders(folder: str, finder: Finder) -> dict[str, list[str]]:
    for parent in (*finder.subfolders(folder, IMAGE_FOLDERS), folder):
        children = [os.path.join(parent, name) for name in finder.listing(parent).folders if split_named(name)]
        pictured = [path for path in children if any(finder.listing(below).images for below in finder.walk(path))]
        splits = _by_split(pictured)
        # A flat folder of images may have a few more in test/, and one sorted by subject may have train_station/.
        is_plain = any(_PLAIN_SPLIT_FOLDER.fullmatch(os.path.basename(path)) for path in pictured)
        if (is_plain or len(splits) > 1) and ("train" in splits or not finder.listing(parent).images):
            return splits
    return {}


def _flat(folder: str, finder: Finder) -> dict[str, list[str]]:
    """Where images and labels have a folder each, pictures elsewhere are masks or previews."""
    is_sorted = finder.subfolders(folder, LABEL_FOLDERS) and not finder.listing(folder).images
    return {"train": (finder.subfolders(folder, IMAGE_FOLDERS) if is_sorted else []) or [folder]}


def _split_lists(folder: str, finder: Finder) -> dict[str, list[str]]:
    listing = finder.listing(folder)
    pictures = {stem(name) for name in listing.images}
    names = [name for name in listing.files if suffix(name) == ".txt" and stem(name) not in pictures]
    splits = _by_split([os.path.join(folder, name) for name in names if stem(name).rstrip("0123456789").isalpha()])
    return splits if "train" in splits else {}
