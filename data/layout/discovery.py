"""Describe a dataset that is given as a plain folder."""

import os
import re
from dataclasses import replace
from pathlib import Path

from ...utils.console import log
from ...utils.errors import InputError
from ..files.finder import Finder
from ..files.paths import split_named, suffix
from ..files.yaml_files import read_yaml
from .description import Description, Splits, describe_file
from .split_rules import SPLIT_RULES

YAML_SUFFIXES = (".yaml", ".yml")
_USUAL_YAML_STEMS = ("data", "dataset")
_DATASET_FILE = re.compile(r"(?!readme|licen[cs]e).*\.(txt|xml|json|ya?ml|data|names|labels)", re.IGNORECASE)
_MAX_WRAPPING_FOLDERS = 4


def describe_folder(source: Path, finder: Finder) -> Description:
    """Use the folder's own YAML or `.data` file if it has one. Otherwise its layout gives the splits."""
    folder = _unwrapped(str(source), finder)
    files = description_files(folder, finder)
    if not files:
        return Description(source, folder, _find_splits(folder, finder))
    if len(files) > 1:
        raise InputError(f"{folder}: holds both {files[0].name} and {files[1].name}; give --data the one you mean")
    description = describe_file(files[0])
    if description.has_any_split() or description.urls:
        return description
    return replace(description, root=folder, splits=_find_splits(folder, finder))


def description_files(folder: str, finder: Finder) -> list[Path]:
    """Return a folder's `data.yaml` or, without one, its other files that describe a dataset."""
    files = [Path(folder, name) for name in finder.listing(folder).files if suffix(name) in (*YAML_SUFFIXES, ".data")]
    usual = [file for file in files if file.stem.lower() in _USUAL_YAML_STEMS and file.suffix != ".data"]
    return usual or list(filter(_describes_a_dataset, files))


def _describes_a_dataset(file: Path) -> bool:
    if file.suffix.lower() == ".data":
        return True
    settings = read_yaml(file)
    return "train" in settings or "names" in settings


def _find_splits(folder: str, finder: Finder) -> Splits:
    for rule in SPLIT_RULES:
        if splits := rule.find(folder, finder):
            log.debug(f"{folder}: the layout is {rule.name}")
            return splits
    return {"train": [folder]}


def _unwrapped(folder: str, finder: Finder) -> str:
    """Step into the single folder that unzipping an export often leaves, beside the archive or a README."""
    for _ in range(_MAX_WRAPPING_FOLDERS):
        listing = finder.listing(folder)
        if listing.images or any(map(_DATASET_FILE.fullmatch, listing.files)):
            break
        if len(listing.folders) != 1 or split_named(listing.folders[0]):
            break
        folder = os.path.join(folder, listing.folders[0])
    return folder
