"""The report's lines about classes, boxes and anchors, and the warnings that follow from them."""

from collections.abc import Mapping, Sequence

import numpy as np

from ...data.dataset import Dataset
from ...utils.anchors import anchor_recall, judge_anchors
from ...utils.class_lookup import plain_words
from ...utils.errors import first_few
from .report import Report

IMBALANCE_WORTH_A_WARNING = 10
TINY_BOX_PIXELS = 2
SMALL_SIDE = 32  # COCO's limits of small and large objects
LARGE_SIDE = 96
LOW_PERCENTILE, MEDIAN, HIGH_PERCENTILE = 5, 50, 95
MAX_CLASSES_NAMED = 20
INDEX_WIDTH = 5
COUNT_WIDTH = 10


def class_table(datasets: Mapping[str, Dataset]) -> list[str]:
    """Return a table of the number of objects, with one row per class and one column per split."""
    columns = {split: [f"{count:,}" for count in dataset.class_counts()] for split, dataset in datasets.items()}
    return table_by_class(_class_names(datasets), columns)


def table_by_class(names: Sequence[str], columns: Mapping[str, Sequence[str]]) -> list[str]:
    """Return the lines of a table of objects. Each of the `columns` has a heading and one cell per class."""
    name_width = max(len(name) for name in [*names, "objects"])

    def row(index: object, name: str, cells: list[str]) -> str:
        joined = "".join(f" {cell:>{COUNT_WIDTH - 1}}" for cell in cells)
        return f"{index:>{INDEX_WIDTH}} {name:>{name_width}}{joined}"

    lines = [row("", "objects", list(columns))]
    for index, name in enumerate(names):
        lines.append(row(index, name, [cells[index] for cells in columns.values()]))
    return lines


def class_warnings(datasets: Mapping[str, Dataset]) -> list[str]:
    """Warn of classes that have no objects, and of names that differ only in capitals or punctuation."""
    names = _class_names(datasets)
    warnings = []
    for split, dataset in datasets.items():
        absent = [names[index] for index in np.flatnonzero(dataset.class_counts() == 0)]
        if absent:
            warnings.append(f"classes with no objects in {split}: {first_few(absent, MAX_CLASSES_NAMED)}")
    first_spellings: dict[str, str] = {}
    for name in names:
        first_spelling = first_spellings.setdefault(plain_words(name), name)
        if first_spelling != name:
            warnings.append(f"the classes {first_spelling!r} and {name!r} may be one class, spelt in two ways")
    return warnings


def describe_objects(report: Report, dataset: Dataset) -> list[str]:
    """Describe the class imbalance, multi-label objects and background images of a split that has objects."""
    is_trained = dataset.is_trained()
    object_of_row = dataset.opens_object().cumsum()
    _, labels_per_object = np.unique(object_of_row[is_trained], return_counts=True)
    multi_label = np.count_nonzero(labels_per_object > 1)
    labelled_images = np.unique(dataset.image_of_row()[is_trained])
    backgrounds = len(dataset) - len(labelled_images)
    lines = [
        _describe_imbalance(report, dataset),
        f"Multi-label objects: {multi_label:,} of {len(labels_per_object):,}",
        f"Background images: {backgrounds:,} of {len(dataset):,}",
    ]
    untrained = np.count_nonzero(~is_trained)
    if untrained:
        lines.append(f"Crowd or difficult labels, left out of training and ignored in scoring: {untrained:,}")
    return lines


def describe_boxes(report: Report, sizes: np.ndarray, imgsz: int) -> list[str]:
    """Describe the (objects, 2) widths and heights, which are in pixels at `imgsz`."""
    tiny = np.count_nonzero(sizes.min(axis=1) < TINY_BOX_PIXELS)
    if tiny:
        report.warnings.append(
            f"boxes under {TINY_BOX_PIXELS} pixels across at this --imgsz: {tiny:,}. They are not trained on, unless "
            "a larger --imgsz or train.py's --tile keeps them larger"
        )

    percentiles = np.percentile(sizes, [LOW_PERCENTILE, MEDIAN, HIGH_PERCENTILE], axis=0)
    low, median, high = (f"{width:.0f}x{height:.0f}" for width, height in percentiles)
    areas = sizes.prod(axis=1)
    size_classes = np.digitize(areas, [SMALL_SIDE**2, LARGE_SIDE**2])
    small, medium, large = np.bincount(size_classes, minlength=3) / len(sizes)
    return [
        f"Box sizes at --imgsz {imgsz}: median {median} pixels; "
        f"{LOW_PERCENTILE}th percentile {low}, {HIGH_PERCENTILE}th {high}",
        f"  small (under {SMALL_SIDE}x{SMALL_SIDE}) {small:.0%}, medium {medium:.0%}, "
        f"large (over {LARGE_SIDE}x{LARGE_SIDE}) {large:.0%}",
    ]


def describe_anchors(report: Report, dataset: Dataset, imgsz: int, anchors: np.ndarray, cfg: str) -> str:
    """Say how many of the objects match one of the (n, 2) anchors of the model `cfg`, and which classes seldom do."""
    fit = judge_anchors(dataset.label_sizes(imgsz), anchors)
    report.anchor_recall = anchor_recall(dataset.box_sizes(imgsz), anchors)  # the fit counts each label of an object
    line = f"Anchor fit: {report.anchor_recall:.1%} of objects match an anchor of {cfg}"
    if fit.neglected:
        line += f", but only {fit.describe_neglected(dataset.names)}"
    if not fit.is_good:
        line += "; train.py will fit new ones"
    return line


def _describe_imbalance(report: Report, dataset: Dataset) -> str:
    counts = dataset.class_counts()
    present = np.flatnonzero(counts)
    commonest = counts.argmax()
    rarest = present[counts[present].argmin()]
    ratio = counts[commonest] / counts[rarest]
    common_name = dataset.names[commonest]
    rare_name = dataset.names[rarest]
    if ratio >= IMBALANCE_WORTH_A_WARNING:
        report.warnings.append(f"{rare_name!r} has {ratio:,.0f} times fewer objects than {common_name!r}")
    line = f"Imbalance: {ratio:,.1f} to 1"
    if ratio > 1:
        line += f" ({common_name} to {rare_name})"
    return line


def _class_names(datasets: Mapping[str, Dataset]) -> list[str]:
    """All the splits of a dataset have the same names."""
    return next(iter(datasets.values())).names
