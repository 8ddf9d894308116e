"""Read a dataset from a YAML, a Darknet `.data` file, a COCO JSON or a plain folder. docs/datasets.md has the rules."""

import os
from collections.abc import Sequence
from pathlib import Path

from ...models.bundled import PACKAGE, bundled_files, find_bundled
from ...utils.console import log
from ...utils.errors import InputError, as_input_error, suggestion
from ..dataset import Dataset
from ..files.paths import KEY_ALIASES, SPLITS, Finder, tidy
from ..layout.description import Description, describe_file
from ..layout.discovery import YAML_SUFFIXES, describe_folder
from .bundled import is_bundled, provide
from .fetching import fetch_if_absent
from .holdout import hold_out
from .scanning import Scan, Scanner

BUNDLED_FOLDER = PACKAGE / "data"
MAX_PROBLEMS_SHOWN = 20


def read_dataset(data: str | Path, split: str = "train", skip_bad: bool = False) -> Dataset:
    """Read one split. Its problems raise one InputError, unless `skip_bad` leaves those images out."""
    return _read(describe_dataset(data), [split], skip_bad)[0]


def read_training_splits(data: str | Path, skip_bad: bool = False, seed: int = 0) -> tuple[Dataset, Dataset]:
    """Read (train, val). Where the dataset has no val split, a share chosen by `seed` is held out."""
    description = describe_dataset(data)
    if "val" in description.splits:
        train, val = _read(description, ["train", "val"], skip_bad)
    else:
        train, val = _read_with_holdout(description, skip_bad, seed)
    if not train.class_counts().any():
        raise InputError(f"{description.source}: the train split has no objects to learn from")
    return train, val


def read_scoring_split(data: str | Path, split: str, skip_bad: bool = False, seed: int = 0) -> Dataset:
    """Read a split as training with `seed` saw it, which differs from `read_dataset` only where images are held out."""
    description = describe_dataset(data)
    if split in ("train", "val") and "train" in description.splits and "val" not in description.splits:
        return _read_with_holdout(description, skip_bad, seed)[split == "val"]
    return _read(description, [split], skip_bad)[0]


def locate_dataset(data: str | Path) -> Path:
    """Return the absolute path of a dataset's file or folder. `coco.yaml` and `data/coco.yaml` find the bundled one."""
    typed = os.path.expanduser(data)
    if not typed.strip():
        raise InputError("--data is empty; it takes a dataset YAML, a Darknet .data file, a COCO JSON or a folder")
    for path in (typed, tidy(typed)):
        if os.path.exists(path):
            return Path(os.path.abspath(path))
    if found := find_bundled(tidy(typed), "data"):
        return found
    names = [file.name for file in bundled_files("data")]
    hint = suggestion(Path(typed).name, names) or f" The bundled datasets are {', '.join(names)}."
    raise InputError(f"{data}: no such dataset file or folder.{hint}")


def describe_dataset(data: str | Path) -> Description:
    """Return a dataset's splits and classes without reading its labels or downloading anything."""
    source = locate_dataset(data)
    if source.is_dir():
        return describe_folder(source, Finder())
    if source.suffix.lower() == ".json":
        return Description(source, str(source.parent), {"train": [str(source)]})
    if source.suffix.lower() in (*YAML_SUFFIXES, ".data") or source.name.lower().endswith(".yaml.txt"):
        return _with_coco_ids(describe_file(source))
    unpack = "; unpack it first" if source.suffix.lower() in (".zip", ".tar", ".gz", ".tgz") else ""
    raise InputError(f"{source}: is not a dataset YAML, a Darknet .data file, a COCO JSON or a folder{unpack}")


def scan_splits(description: Description, splits: Sequence[str]) -> list[Scan]:
    """Scan these splits, downloading them first if the dataset says where from."""
    splits = [KEY_ALIASES.get(split, split) for split in splits]
    for split in splits:
        if split not in description.splits:
            present = ", ".join(name for name in SPLITS if name in description.splits) or "none"
            raise InputError(f"{description.source}: has no {split} split (it has: {present})")
    if is_bundled(description, BUNDLED_FOLDER):
        description = provide(description, splits)
    else:
        fetch_if_absent(description)
    scanner = Scanner(description, Finder())
    return [scanner.scan(split) for split in splits]


def _with_coco_ids(description: Description) -> Description:
    """Give a user's own `coco.yaml`, such as that of ultralytics/yolov3, COCO's ids if it has COCO's classes."""
    if description.source.name == "coco.yaml" and not description.category_ids:
        bundled = describe_file(BUNDLED_FOLDER / "coco.yaml")
        if description.names == bundled.names:
            description.category_ids = bundled.category_ids
    return description


def _read(description: Description, splits: Sequence[str], skip_bad: bool) -> list[Dataset]:
    scans = scan_splits(description, splits)
    # What stops a whole split comes first. Splits may share their files, and so their problems.
    in_order = sorted(scans, key=lambda scan: scan.dataset is not None)
    problems = list(dict.fromkeys(problem for scan in in_order for problem in scan.findings.problems))
    datasets = [scan.dataset for scan in scans if scan.dataset]
    can_skip = len(datasets) == len(scans)
    if in_order[0].error and len(problems) == 1:
        raise in_order[0].error
    if problems and skip_bad and can_skip:
        log.warning(_problem_report(description, problems, "those images are left out"))
    elif problems:
        advice = "--skip-bad leaves those images out" if can_skip else "--skip-bad would leave a split empty"
        raise InputError(_problem_report(description, problems, advice))
    for scan in scans:
        log.info(scan.summary())
    return datasets


def _problem_report(description: Description, problems: Sequence[str], advice: str) -> str:
    lines = [f"{description.source} has {len(problems):,} problem{'s' * (len(problems) > 1)} ({advice}):"]
    lines += problems[:MAX_PROBLEMS_SHOWN]
    if len(problems) > MAX_PROBLEMS_SHOWN:
        lines.append(f"and {len(problems) - MAX_PROBLEMS_SHOWN:,} more; check.py lists them all")
    return "\n  ".join(lines)


def _read_with_holdout(description: Description, skip_bad: bool, seed: int) -> tuple[Dataset, Dataset]:
    (everything,) = _read(description, ["train"], skip_bad)
    with as_input_error(description.source):
        train, val = hold_out(everything, seed)
    log.info(f"There is no val split, so {len(val):,} of the {len(everything):,} images are held out (seed {seed})")
    return train, val
