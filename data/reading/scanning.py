"""Scan a dataset's splits into `Dataset`s, keeping every problem instead of stopping at the first."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ...utils.console import log
from ...utils.errors import InputError, as_input_error
from ..dataset import Dataset, Kind
from ..files.paths import Finder
from ..layout.class_names import (
    lineages,
    names_files,
    names_in_labels,
    names_left_by_a_tool,
    numbered_names,
    read_names_file,
)
from ..layout.description import Description
from ..layout.label_sources import Findings, Part, SplitReader
from ..layout.pairing import IMAGE_FOLDERS, label_folders
from .label_checks import PartChecker, Rows


@dataclass
class Scan:
    """A split's good images and what was found. `dataset` is None when the split cannot be read at all."""

    split: str
    dataset: Dataset | None
    findings: Findings
    error: InputError | None = None  # why there is no dataset

    def summary(self) -> str:
        assert self.dataset is not None
        objects = self.dataset.opens_trained_object()
        repairs = ", ".join(f"{what}: {count:,}" for what, count in self.findings.repairs.items() if count)
        counts = f"{len(self.dataset):,} images, {objects.sum():,} objects, {len(self.dataset.names):,} classes"
        return f"{self.split}: {counts}" + (f" ({repairs})" if repairs else "")


class Scanner:
    def __init__(self, description: Description, finder: Finder) -> None:
        self.description, self.finder = replace(description), finder
        self._readers: dict[tuple[str, ...], SplitReader] = {}
        with as_input_error(description.source):
            self.description.names = description.names or names_left_by_a_tool(self._folders(), finder)
            self.names = self.description.names or self._names_from_labels()
            if description.class_count not in (None, len(self.names)):
                raise ValueError(f"says there are {description.class_count} classes, but {len(self.names)} have names")
            self.lineages = lineages(description.parents, self.names) if description.parents else None

    def scan(self, split: str) -> Scan:
        try:
            reader = self._reader(split)
        except InputError as error:
            return Scan(split, None, Findings([str(error)]), error)
        self._warn_of_other_orders(reader.parts)
        own = reader.findings
        findings = Findings(list(own.problems), own.repairs.copy(), own.orphans)
        checked = [PartChecker(part, self.names, findings) for part in reader.parts]
        return Scan(split, self._dataset(checked, findings), findings)

    def _reader(self, split: str) -> SplitReader:
        entries = tuple(self.description.splits[split])
        if entries not in self._readers:
            self._readers[entries] = SplitReader(self.description, split, self.finder)
        return self._readers[entries]

    def _folders(self) -> list[str]:
        """Return the folders where a labelling tool may have left its class names."""
        entries = (self.description.locate(typed) for split in self.description.splits.values() for typed in split)
        folders = [entry for entry in entries if entry and os.path.isdir(entry)]
        above_images = [os.path.dirname(f) for f in folders if os.path.basename(f).lower() in IMAGE_FOLDERS]
        return [self.description.root, *above_images, *(p for f in folders for p in label_folders(f, self.finder)[0])]

    def _names_from_labels(self) -> list[str]:
        """Gather the names from every split that can be read, so that all of them number the classes alike."""
        parts = []
        for split in self.description.splits:
            with suppress(InputError):  # reported if that split is asked for
                parts += self._reader(split).parts
        if names := names_left_by_a_tool(_text_label_folders(parts), self.finder):
            return names
        everything = [part.annotations for part in parts]
        if any(a.category_ids or any(isinstance(word, str) for word in a.words) for a in everything):
            return names_in_labels(everything)
        if self.description.class_count:
            return numbered_names(self.description.class_count)
        if everything and self.description.source.is_file():
            raise ValueError("has no `names`. List the classes in order, as in `names: [cat, dog]`")
        if everything:
            log.warning(f"{self.description.source}: has no classes.txt, so the classes are called by their numbers")
        return names_in_labels(everything)

    def _warn_of_other_orders(self, parts: Sequence[Part]) -> None:
        """labelImg numbers the classes as it meets them, and says how in a classes.txt beside the labels."""
        position = {name: index for index, name in enumerate(self.names)}
        for file in names_files(_text_label_folders(parts), self.finder):
            with suppress(InputError):  # the names do not come from this file
                for index, name in enumerate(read_names_file(file)):
                    if position.get(name, index) != index:
                        log.warning(
                            f"{file}: has {name!r} as class {index}, but the dataset has it as {position[name]}"
                        )
                        break

    def _dataset(self, checked: Sequence[PartChecker], findings: Findings) -> Dataset:
        offsets = np.cumsum([0, *(len(checker.good) for checker in checked)])
        for checker, offset in zip(checked, offsets, strict=False):
            checker.rows.image += offset
        rows = Rows(*map(np.concatenate, zip(*(vars(checker.rows).values() for checker in checked), strict=True)))
        source, classes = self._as_objects(rows, findings)
        parts = [checker.part for checker in checked]
        dataset = Dataset(
            names=list(self.names),
            paths=np.array([image for part in parts for image in part.images], str),
            sizes=np.concatenate([checker.sizes for checker in checked]),
            starts=np.searchsorted(rows.image[source], np.arange(offsets[-1] + 1)),
            labels=np.column_stack([classes.astype(np.float32), rows.boxes[source]]),
            kinds=rows.kinds[source],
            areas=rows.areas[source],
            image_ids=_image_ids(parts),
            category_ids=self._category_ids(parts),
        )
        good = np.concatenate([checker.good for checker in checked])
        findings.repairs["bad images skipped"] = int((~good).sum())
        return dataset if good.all() else dataset.take(np.flatnonzero(good))

    def _as_objects(self, rows: Rows, findings: Findings) -> tuple[np.ndarray, np.ndarray]:
        """Return, for each final row, the row that gives its box, and its class, in `Dataset`'s order."""
        by_image = np.argsort(rows.image, kind="stable")
        first_row = _first_with_same_box((rows.image * len(Kind) + rows.kinds)[by_image], rows.boxes[by_image])
        count = len(self.names)
        pairs = _sorted_unique(first_row * count + rows.classes[by_image])
        findings.repairs["repeated rows dropped"] += len(first_row) - len(pairs)
        if self.lineages:
            lengths = np.array([len(line) for line in self.lineages])
            repeats, ends = lengths[pairs % count], lengths.cumsum()[pairs % count]
            positions = np.repeat(ends - repeats.cumsum(), repeats) + np.arange(repeats.sum())
            pairs = _sorted_unique(np.repeat(pairs - pairs % count, repeats) + np.concatenate(self.lineages)[positions])
        return by_image[pairs // count], pairs % count

    def _category_ids(self, parts: Sequence[Part]) -> list[int] | None:
        ids = parts[0].annotations.category_ids
        if not ids or any(part.annotations.category_ids != ids for part in parts):
            return self.description.category_ids
        if self.description.category_ids and len(ids) < len(self.names):
            ids = dict(zip(self.names, self.description.category_ids, strict=True)) | ids
        unused = max(ids.values()) + 1  # for a class that this JSON lacks
        return [ids.get(name, unused + index) for index, name in enumerate(self.names)]


def _first_with_same_box(groups: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Return, for each of the (rows, 4) float32 boxes, the first row of its group with exactly that box."""
    # One quick sort finds the few rows that share a centre x; only they need the slow sort on everything.
    rough = groups << 32 | boxes[:, 0].view(np.uint32)
    by_x = np.argsort(rough, kind="stable")
    suspects = by_x[(np.diff(rough[by_x], prepend=-1) == 0) | (np.diff(rough[by_x], append=-1) == 0)]
    order = suspects[np.lexsort([*boxes[suspects, 1:].T, rough[suspects]])]
    opens = (np.diff(rough[order], prepend=-1) != 0) | np.diff(boxes[order], axis=0, prepend=-1).any(1)
    first = np.arange(len(groups))
    first[order] = order[opens][opens.cumsum() - 1]
    return first


def _sorted_unique(values: np.ndarray) -> np.ndarray:
    """Like `np.unique`, which hashes and is many times slower on values that are nearly in order."""
    values = np.sort(values, kind="stable")
    return values[np.diff(values, prepend=-1) != 0]


def _text_label_folders(parts: Sequence[Part]) -> list[str]:
    files = (file for part in parts if part.format == "yolo" for file in part.files if file)
    return sorted({file.rpartition(os.sep)[0] for file in files})


def _image_ids(parts: Sequence[Part]) -> np.ndarray | None:
    """Return the JSON files' own ids, if every image has one of its own."""
    ids = [key for part in parts for key in part.annotations.image_ids]
    if len(set(ids)) != sum(len(part.images) for part in parts):
        return None
    fits = all(isinstance(key, int) and abs(key) < 2**63 for key in ids)
    return np.array(ids, np.int64) if fits else np.array([str(key) for key in ids])
