"""The bundled datasets: where they are looked for, the layouts they come in, and which archives a split needs."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from ...utils.errors import InputError
from ..layout.description import Description, Splits
from .fetching import Archive, NotDownloadedError, fetch, is_unfinished


@dataclass(frozen=True)
class _Layout:
    entries: Sequence[str]  # what the split is read from
    also_needs: Sequence[str]


def _coco_layouts(folder: str) -> list[_Layout]:
    json_file = f"annotations/instances_{folder}.json"
    images = f"images/{folder}"
    labels = f"labels/{folder}"
    return [
        _Layout([json_file], [folder]),  # the JSON comes first because only it has crowds and areas
        _Layout([json_file], [images]),
        _Layout([f"{folder}.txt"], [images, labels]),
        _Layout([images], [labels]),
    ]


def _voc_layouts(image_set: str, years: Sequence[int], folders: Sequence[str]) -> list[_Layout]:
    lists = [f"VOCdevkit/VOC{year}/ImageSets/Main/{image_set}.txt" for year in years]
    return [
        _Layout(lists, []),
        _Layout([f"images/{name}" for name in folders], [f"labels/{name}" for name in folders]),
    ]


# By dataset folder and split: the publisher's layout, then that of ultralytics/yolov3.
_LAYOUTS = {
    "coco": {"train": _coco_layouts("train2017"), "val": _coco_layouts("val2017")},
    "coco128": {split: [_Layout(["images/train2017"], ["labels/train2017"])] for split in ("train", "val")},
    "VOC": {
        "train": _voc_layouts("trainval", [2007, 2012], ["train2007", "val2007", "train2012", "val2012"]),
        "val": _voc_layouts("test", [2007], ["test2007"]),
        "test": _voc_layouts("test", [2007], ["test2007"]),
    },
}

# By archive and split that needs it: a path that it unpacks to.
_UNPACKS_TO = {
    "annotations_trainval2017.zip": {split: f"annotations/instances_{split}2017.json" for split in ("train", "val")},
    "train2017.zip": {"train": "train2017"},
    "val2017.zip": {"val": "val2017"},
    "coco128.zip": dict.fromkeys(("train", "val"), "labels/train2017"),
    "VOCtrainval_06-Nov-2007.zip": {"train": "VOCdevkit/VOC2007/ImageSets/Main/trainval.txt"},
    "VOCtrainval_11-May-2012.zip": {"train": "VOCdevkit/VOC2012/ImageSets/Main/trainval.txt"},
    "VOCtest_06-Nov-2007.zip": dict.fromkeys(("val", "test"), "VOCdevkit/VOC2007/ImageSets/Main/test.txt"),
}


def dataset_folders() -> list[Path]:
    """Return where bundled datasets are looked for. The last is where they are downloaded to."""
    if chosen := os.environ.get("YOLOV3_DATASETS"):
        return [Path(chosen).expanduser().absolute()]
    return [Path.cwd().parent / "datasets", Path.cwd() / "datasets"]


def is_bundled(description: Description, folder: Path) -> bool:
    """Say whether this is one of our YAML files in `folder`."""
    source = description.source
    if source.stem not in _LAYOUTS or source.parent.resolve() != folder.resolve():
        return False
    return description.typed_root == source.stem  # editing `path` makes it the user's own


def provide(description: Description, splits: Sequence[str]) -> Description:
    """Point a bundled dataset at the copy on this machine, first downloading what these splits lack."""
    name = description.source.stem
    for folder in dataset_folders():
        root = folder / name
        present = _present_splits(root)
        missing = set(splits) - present.keys()
        located = replace(description, root=str(root), splits=description.splits | present)
        if not missing and not is_unfinished(root):
            return located
    # No copy is whole, so the last one is completed.
    wanted: dict[str, str] = {}
    for split, url in product(sorted(missing), description.urls):
        paths_by_split = _UNPACKS_TO.get(Archive(url, root).name, {})
        if split in paths_by_split:
            wanted.setdefault(url, paths_by_split[split])
    try:
        fetch(located, wanted)
    except NotDownloadedError:
        raise
    except InputError as error:
        raise InputError(f"{error}\nSet YOLOV3_DATASETS to keep or find {name}/ in another folder.") from error
    return located


def _present_splits(root: Path) -> Splits:
    """Return the splits that a bundled dataset's folder holds, each in the first of its layouts that is whole."""
    splits = {}
    for split, layouts in _LAYOUTS[root.name].items():
        for layout in layouts:
            if all((root / path).exists() for path in (*layout.entries, *layout.also_needs)):
                splits[split] = list(layout.entries)
                break
    return splits
