"""Read a dataset from a YAML, a Darknet `.data` file, a COCO JSON or a plain folder. docs/datasets.md has the rules."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...models.bundled import PACKAGE, bundled_files, find_bundled
from ...utils.console import log
from ...utils.errors import InputError, counted, suggestion
from ..dataset import Dataset
from ..files.finder import Finder
from ..files.paths import KEY_ALIASES, SPLITS, tidy
from ..layout.description import Description, describe_file
from ..layout.discovery import YAML_SUFFIXES, describe_folder
from ..splitting.holdout import hold_out_for_scoring, hold_out_for_training
from ..splitting.record import SplitRecord, box_keys
from ..splitting.shared import warn_of_leaks, warn_of_seen_images
from .bundled import is_bundled, provide
from .fetching import fetch_if_absent
from .members import Member, report_classes, share_classes
from .scanning import Scan, Scanner
from .several import own_split, scoring_split, training_splits

Data = str | Path | Sequence[str | Path]  # one dataset, or several

BUNDLED_FOLDER = PACKAGE / "data"
MAX_PROBLEMS_SHOWN = 20
DESCRIPTION_ENDINGS = (*YAML_SUFFIXES, ".data", ".yaml.txt")
ARCHIVE_ENDINGS = (".zip", ".tar", ".gz", ".tgz")
ACCEPTED_FORMS = "a dataset YAML, a Darknet .data file, a COCO JSON or a folder"


def read_dataset(data: Data, split: str = "train", skip_bad: bool = False) -> Dataset:
    """Read and check the labels of one split. The images are decoded later, when they are asked for.

    Args:
        data: A folder, a dataset YAML, a Darknet `.data` file, a COCO JSON, or the name of a bundled dataset such as
            "coco128.yaml". The labels may be in any format that docs/datasets.md lists. A dataset that says where to
            download it is downloaded if it is absent. A list of these gives one dataset, with their classes merged by
            name. Its `labelled` says which classes each image is labelled with.
        split: "train", "val" or "test". All the images of a dataset without splits are "train".
        skip_bad: Leave out the images that have a problem, with a warning, instead of raising an error.

    Returns:
        The split, which is a sequence of one `Record` per image.

    Raises:
        InputError: The dataset or the split is missing, or its files have problems. The message lists them.

    Example:
        >>> from yolov3 import read_dataset
        >>> dataset = read_dataset("path/to/export", split="val")
        >>> record = dataset[0]
        >>> print(record.path, record.boxes, record.classes)
    """
    descriptions = describe_datasets(data)
    if len(descriptions) > 1:
        split = KEY_ALIASES.get(split, split)
        return own_split(_read_members(descriptions, [split], skip_bad), split)
    (dataset,) = read_splits(descriptions[0], [split], skip_bad)
    return dataset


def read_training_splits(
    data: Data, skip_bad: bool = False, record: SplitRecord | None = None, resuming: bool = False
) -> tuple[Dataset, Dataset]:
    """Read (train, val). If the dataset has no val split, a share of the images is held out.

    `record` is that of the weights that the run starts or resumes from, and the run's split is added to it.
    """
    record = record or SplitRecord()
    descriptions = describe_datasets(data)
    description = descriptions[0]
    source = ", ".join(str(each.source) for each in descriptions)
    if len(descriptions) > 1:
        train, val = training_splits(_read_members(descriptions, ["train", "val"], skip_bad), record, resuming)
    elif "val" in description.splits:
        train, val = read_splits(description, ["train", "val"], skip_bad)
        warn_of_leaks(train, val, source, record)
        record.add_run(trained=box_keys(train))
    else:
        (everything,) = read_splits(description, ["train"], skip_bad)
        is_held_out = hold_out_for_training(everything, source, record, resuming)
        train = everything.take(np.flatnonzero(~is_held_out))
        val = _take_held_out(everything, is_held_out, description)
    if not train.class_counts().any():
        raise InputError(f"{source}: the train split has no objects to learn from")
    return train, val


def read_scoring_split(data: Data, split: str, skip_bad: bool = False, records: Sequence[SplitRecord] = ()) -> Dataset:
    """Read a split to score. Images may be held out, and it does not vouch for a class that no split labels.

    `records` has one record per model of an ensemble. An image counts as held out if it is so for all of them.
    """
    records = records or [SplitRecord()]
    description, *others = descriptions = describe_datasets(data)
    if others:
        return scoring_split(_read_members(descriptions, [split], skip_bad, holding_out=True), split, records)
    holds_out = description.holds_out and split in ("train", "val")
    read_split = "train" if holds_out else split
    scanner = open_scanner(description, [read_split])
    (dataset,) = _checked(description, [scanner.scan(read_split)], skip_bad)
    dataset = dataset.without_vouching_for(_never_labelled(dataset, scanner, read_split))
    if holds_out:
        is_held_out = np.ones(len(dataset), bool)
        for record in records:
            is_held_out &= hold_out_for_scoring(dataset, str(description.source), record)
        if split == "train":
            return dataset.take(np.flatnonzero(~is_held_out))
        return _take_held_out(dataset, is_held_out, description)
    if split != "train":
        for record in records:
            warn_of_seen_images(dataset, split, record)
    return dataset


def read_test_splits(data: Data) -> list[Dataset]:
    """Return the test splits that can be read, without their bad images. Nothing is downloaded."""
    descriptions = [description for description in describe_datasets(data) if "test" in description.splits]
    scans = [open_scanner(description, []).scan("test") for description in descriptions]
    return [scan.dataset for scan in scans if scan.dataset]


def as_list(data: Data) -> list[str | Path]:
    """Return one dataset, or several, as a list."""
    return [data] if isinstance(data, str | os.PathLike) else list(data)


def describe_datasets(data: Data) -> list[Description]:
    """Describe one dataset or several. One that is given twice, also by another path, counts once."""
    descriptions: dict[Path, Description] = {}
    for description in map(describe_dataset, as_list(data)):
        descriptions.setdefault(description.source.resolve(), description)
    if not descriptions:
        raise InputError(f"--data is empty; it takes {ACCEPTED_FORMS}")
    return list(descriptions.values())


def locate_dataset(data: str | Path) -> Path:
    """Return the absolute path of a dataset's file or folder. `coco.yaml` and `data/coco.yaml` find the bundled one."""
    typed = os.path.expanduser(data)
    if not typed.strip():
        raise InputError(f"--data is empty; it takes {ACCEPTED_FORMS}")
    for path in (typed, tidy(typed)):
        if os.path.exists(path):
            return Path(os.path.abspath(path))
    bundled = find_bundled(tidy(typed), "data")
    if bundled:
        return bundled

    names = [file.name for file in bundled_files("data")]
    hint = suggestion(Path(typed).name, names)
    if not hint:
        hint = f" The bundled datasets are {', '.join(names)}."
    raise InputError(f"{data}: no such dataset file or folder.{hint}")


def describe_dataset(data: str | Path) -> Description:
    """Return a dataset's splits and classes, without reading its labels or downloading anything."""
    source = locate_dataset(data)
    if source.is_dir():
        return describe_folder(source, Finder())
    name = source.name.lower()
    if name.endswith(".json"):
        return Description(source, str(source.parent), {"train": [str(source)]})
    if name.endswith(DESCRIPTION_ENDINGS):
        return _with_coco_ids(describe_file(source))
    message = f"{source}: is not {ACCEPTED_FORMS}"
    if name.endswith(ARCHIVE_ENDINGS):
        message += "; unpack it first"
    raise InputError(message)


def open_scanner(description: Description, splits: Sequence[str]) -> Scanner:
    """Prepare to scan a dataset. These splits are downloaded if they are absent and it says where they are."""
    for split in splits:
        if split not in description.splits:
            present = ", ".join(name for name in SPLITS if name in description.splits)
            raise InputError(f"{description.source}: has no {split} split (it has: {present or 'none'})")
    if is_bundled(description, BUNDLED_FOLDER):
        description = provide(description, splits)
    else:
        fetch_if_absent(description)
    return Scanner(description, Finder())


def scan_splits(description: Description, splits: Sequence[str]) -> list[Scan]:
    """Scan these splits, keeping their problems."""
    splits = [KEY_ALIASES.get(split, split) for split in splits]
    scanner = open_scanner(description, splits)
    return [scanner.scan(split) for split in splits]


def read_splits(description: Description, splits: Sequence[str], skip_bad: bool) -> list[Dataset]:
    """Read these splits, and refuse their problems."""
    return _checked(description, scan_splits(description, splits), skip_bad)


def _read_members(
    descriptions: Sequence[Description], wanted: Sequence[str], skip_bad: bool, holding_out: bool = False
) -> list[Member]:
    """Read the `wanted` splits of each dataset that has them. With `holding_out`, train stands in for a missing val.

    The other splits are read if they can be. They show which classes a dataset labels, and which images it scores.
    """
    members = []
    for description in descriptions:
        needed = [split for split in wanted if split in description.splits]
        if holding_out and description.holds_out and "val" in wanted:
            needed = ["train"]
        log.info(f"Reading {description.source}")
        scanner = open_scanner(description, needed if description.splits else ["train"])
        scans = [scanner.scan(split) for split in description.splits]
        _checked(description, [scan for scan in scans if scan.split in needed], skip_bad)
        if any(scan.dataset for scan in scans):
            members.append(Member.of(description, scans))
    if not members:
        raise InputError(f"none of the datasets has a {wanted[0]} split")
    members = share_classes(members)
    report_classes(members)
    return members


def _never_labelled(dataset: Dataset, scanner: Scanner, scanned: str) -> np.ndarray:
    """Return (classes,) bool: those without a label in any split. Other splits are read only if that is in doubt."""
    is_absent = dataset.images_per_class() == 0
    for split in scanner.description.splits:
        if split != scanned and is_absent.any() and (other := scanner.scan(split).dataset):
            is_absent &= other.images_per_class() == 0
    return is_absent


def _checked(description: Description, scans: Sequence[Scan], skip_bad: bool) -> list[Dataset]:
    """Return the scans' images. All their problems raise one InputError, unless `skip_bad` can leave those out."""
    readable = [scan for scan in scans if scan.dataset is not None]
    unreadable = [scan for scan in scans if scan.dataset is None]
    problems = _distinct_problems([*unreadable, *readable])  # what stops a whole split comes first
    if len(problems) == 1 and unreadable and unreadable[0].error:
        raise unreadable[0].error

    datasets = [scan.dataset for scan in scans if scan.dataset]
    if problems:
        if len(datasets) < len(scans):
            raise InputError(_problem_report(description, problems, "--skip-bad would leave a split empty"))
        if not skip_bad:
            raise InputError(_problem_report(description, problems, "--skip-bad leaves those images out"))
        log.warning(_problem_report(description, problems, "those images are left out"))
    for scan in scans:
        log.info(scan.summary())
    return datasets


def _with_coco_ids(description: Description) -> Description:
    """Give a user's own `coco.yaml`, such as that of ultralytics/yolov3, COCO's ids if it has COCO's classes."""
    if description.source.name == "coco.yaml" and not description.category_ids:
        bundled = describe_file(BUNDLED_FOLDER / "coco.yaml")
        if description.names == bundled.names:
            description.category_ids = bundled.category_ids
    return description


def _distinct_problems(scans: Sequence[Scan]) -> list[str]:
    """Splits may share their files, and then they share their problems too."""
    problems = []
    for scan in scans:
        problems += scan.findings.problems
    return list(dict.fromkeys(problems))


def _problem_report(description: Description, problems: Sequence[str], advice: str) -> str:
    lines = [f"{description.source} has {counted(len(problems), 'problem')} ({advice}):"]
    lines += problems[:MAX_PROBLEMS_SHOWN]
    not_shown = len(problems) - MAX_PROBLEMS_SHOWN
    if not_shown > 0:
        lines.append(f"and {not_shown:,} more; check.py lists them all")
    return "\n  ".join(lines)


def _take_held_out(dataset: Dataset, is_held_out: np.ndarray, description: Description) -> Dataset:
    val = dataset.take(np.flatnonzero(is_held_out))
    if not val.has_objects().any():
        raise InputError(
            f"{description.source}: has no val split, and too few labelled images to hold any out. Copies count as one "
            "image, and images that the weights were trained on are never held out. Add new images, or name a val "
            "split in a dataset YAML"
        )
    log.info(f"There is no val split, so {len(val):,} of the {len(dataset):,} images are held out")
    return val
