"""Scan a dataset's splits into `Dataset`s, keeping every problem instead of stopping at the first."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ...utils.console import log
from ...utils.errors import InputError, as_input_error, counted
from ..dataset import Dataset
from ..files.finder import Finder
from ..files.paths import folders_of
from ..formats.annotations import Annotations
from ..formats.labelme import LABELME, PLACEHOLDER_NAMES
from ..formats.yolo import YOLO
from ..layout.class_names import (
    names_in_labels,
    names_left_by_a_tool,
    numbered_names,
    with_ancestors,
)
from ..layout.description import Description
from ..layout.folder_names import is_image_folder
from ..layout.label_places import own_label_folders
from ..layout.label_sources import SplitReader
from ..layout.name_conflicts import NameCheck
from ..layout.parts import Findings, Part
from ..layout.renaming import apply_rename
from .drawn_pictures import refuse_drawn_pictures
from .label_checks import check_part
from .merging import join_parts, merge_objects

_INT64_LIMIT = 2**63


@dataclass
class Scan:
    """A split's good images and what was found. `dataset` is None when the split cannot be read at all."""

    split: str
    dataset: Dataset | None
    findings: Findings
    error: InputError | None = None  # why there is no dataset
    families: list[list[int]] | None = None  # each class with its ancestors, if the dataset has `parents`
    has_names: bool = True  # False if the classes are only called by their numbers

    def summary(self) -> str:
        """Return one line with the split's counts and repairs."""
        dataset = self.dataset
        assert dataset is not None
        images = counted(len(dataset), "image")
        objects = counted(int(dataset.opens_trained_object().sum()), "object")
        classes = counted(len(dataset.names), "class", "classes")
        line = f"{self.split}: {images}, {objects}, {classes}"
        repairs = [f"{what}: {count:,}" for what, count in self.findings.repairs.items() if count]
        if repairs:
            line += f" ({', '.join(repairs)})"
        return line


class Scanner:
    """Settles a dataset's class names, and then scans any of its splits."""

    def __init__(self, description: Description, finder: Finder) -> None:
        self.description = replace(description)
        self.finder = finder
        self._readers: dict[tuple[str, ...], SplitReader] = {}
        self._families = None
        self._has_names = True
        with as_input_error(description.source):
            if not description.names:
                self.description.names = names_left_by_a_tool(self._folders_with_names(), finder)
            self.names = self.description.names or self._names_from_labels()
            if not description.names:
                self.names = self._without_placeholders(self.names)
            if description.class_count not in (None, len(self.names)):
                raise ValueError(
                    f"gives the number of classes as {description.class_count}, but names {len(self.names)}"
                )
            self._renaming = apply_rename(description.rename, self.names, description.source)
            if description.parents:
                parents = self._renaming.of_parents(description.parents, self.names)
                self._families = with_ancestors(parents, self._renaming.names)
        self._name_check = NameCheck(description, self.names, finder)

    def scan(self, split: str) -> Scan:
        try:
            reader = self._reader(split)
            self._name_check.check(reader.parts)
            findings = reader.findings.copy()
            dataset = self._dataset(reader.parts, findings)
            refuse_drawn_pictures(dataset, reader.parts[0].key)
        except InputError as error:
            return Scan(split, None, Findings([str(error)]), error)
        has_names = self._has_names or set(dataset.names).isdisjoint(self.names)
        return Scan(split, dataset, findings, families=self._families, has_names=has_names)

    def _reader(self, split: str) -> SplitReader:
        entries = tuple(self.description.splits[split])
        if entries not in self._readers:
            self._readers[entries] = SplitReader(self.description, split, self.finder)
        return self._readers[entries]

    def _all_parts(self) -> list[Part]:
        """Return the parts of every split that can be read."""
        parts = []
        for split in self.description.splits:
            with suppress(InputError):  # reported if that split is asked for
                parts += self._reader(split).parts
        return parts

    def _folders_with_names(self) -> list[str]:
        """Return the folders where a labelling tool may have left its class names."""
        folders = [self.description.root]
        for entry in map(self.description.locate, self.description.entries()):
            if not entry or not os.path.isdir(entry):
                continue
            if is_image_folder(entry):
                folders.append(os.path.dirname(entry))
            folders += own_label_folders(entry, self.finder)
        return folders

    def _names_from_labels(self) -> list[str]:
        """Gather the names from all splits, so that all of them number the classes alike."""
        parts = self._all_parts()
        if names := names_left_by_a_tool(_yolo_label_folders(parts), self.finder):
            return names
        all_annotations = [part.annotations for part in parts]
        if any(map(_has_names, all_annotations)):
            return names_in_labels(all_annotations)
        self._has_names = False
        if self.description.class_count:
            return numbered_names(self.description.class_count)
        if parts and self.description.source.is_file():
            raise ValueError("has no `names`. List the classes in order, as in `names: [cat, dog]`")
        if parts:
            log.warning(f"{self.description.source}: has no classes.txt, so the classes are called by their numbers")
        return names_in_labels(all_annotations)

    def _without_placeholders(self, names: list[str]) -> list[str]:
        """labelme's labels.txt starts with names that are no classes. They stay if labels count on their numbers."""
        real_names = [name for name in names if name not in PLACEHOLDER_NAMES]
        if len(real_names) in (0, len(names)):
            return names
        parts = self._all_parts()
        if not any(part.format is LABELME for part in parts) or _yolo_label_folders(parts):
            return names
        return real_names

    def _dataset(self, parts: Sequence[Part], findings: Findings) -> Dataset:
        """Check the parts' labels, and return the images that have no problem."""
        checked = [check_part(part, self.names, findings) for part in parts]
        names, new_index = self._renaming
        rows = join_parts(checked)
        rows.classes = np.array(new_index)[rows.classes]
        rows, repeats = merge_objects(rows, len(names), self._families)
        findings.repairs["repeated rows dropped"] += repeats
        paths = [image for part in parts for image in part.images]
        dataset = Dataset(
            names=list(names),
            paths=np.array(paths, str),
            sizes=np.concatenate([part.sizes for part in checked]),
            starts=np.searchsorted(rows.image, np.arange(len(paths) + 1)),
            labels=np.column_stack([rows.classes.astype(np.float32), rows.boxes]),
            kinds=rows.kinds,
            areas=rows.areas,
            image_ids=_image_ids(parts),
            category_ids=self._renaming.of_category_ids(self._category_ids(parts)),
        )
        is_good = np.concatenate([part.is_good for part in checked])
        if is_good.all():
            return dataset
        findings.repairs["bad images skipped"] = int(np.count_nonzero(~is_good))
        return dataset.take(np.flatnonzero(is_good))

    def _category_ids(self, parts: Sequence[Part]) -> list[int] | None:
        """Return each class's id in COCO results: that of the split's JSON files if they agree, else the YAML's."""
        ids = parts[0].annotations.category_ids
        described_ids = self.description.category_ids
        if not ids or any(part.annotations.category_ids != ids for part in parts):
            return described_ids
        if described_ids and len(ids) < len(self.names):
            ids = dict(zip(self.names, described_ids, strict=True)) | ids
        first_unused = max(ids.values()) + 1  # for the classes that this JSON lacks
        return [ids.get(name, first_unused + index) for index, name in enumerate(self.names)]


def _has_names(annotations: Annotations) -> bool:
    return bool(annotations.category_ids) or any(isinstance(key, str) for key in annotations.class_keys)


def _yolo_label_folders(parts: Sequence[Part]) -> list[str]:
    return folders_of(file for part in parts if part.format is YOLO for file in part.files if file)


def _image_ids(parts: Sequence[Part]) -> np.ndarray | None:
    """Return the JSON files' own ids, if every image has one of its own."""
    ids = [image_id for part in parts for image_id in part.annotations.image_ids]
    if len(set(ids)) != sum(len(part.images) for part in parts):
        return None
    if all(isinstance(image_id, int) and abs(image_id) < _INT64_LIMIT for image_id in ids):
        return np.array(ids, np.int64)
    return np.array([str(image_id) for image_id in ids])
