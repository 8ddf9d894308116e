"""The report's part on several datasets: which one labels which class, and the images that they share."""

from collections.abc import Sequence

import numpy as np

from ...data.files.paths import SPLITS
from ...data.reading.members import Member, share_classes
from ...data.reading.several import join_parts, leak_warning, leaked_images, splits_named
from ...utils.errors import InputError
from .report import Report, Section
from .statistics import table_by_class

NOT_LABELLED = "-"


def join_datasets_of(report: Report, members: Sequence[Member]) -> list[Section]:
    """Set the report's splits to those of all the members, and return the sections that describe the members."""
    report.datasets = {}
    if not members:
        return []
    try:
        members = share_classes(members)
    except InputError as error:
        report.errors.append(str(error))
        return []
    for member in members:
        if "train" in member.splits and (is_leaked := leaked_images(member, members)).any():
            report.warnings.append(leak_warning(member, is_leaked))
    for split in SPLITS:
        if joined := join_parts(splits_named(split, members)):
            report.datasets[split] = joined
    return [_who_labels_what(report, members)]


def _who_labels_what(report: Report, members: Sequence[Member]) -> Section:
    """Return a table with the objects of each class in each dataset, and fill the report's `labelled_classes`."""
    lines = []
    columns = {}
    for number, member in enumerate(members, 1):
        counts = np.sum([dataset.class_counts() for dataset in member.splits.values()], axis=0)
        vouched = member.vouched()
        cells = [f"{count:,}" if vouches else NOT_LABELLED for count, vouches in zip(counts, vouched, strict=True)]
        columns[f"dataset {number}"] = cells
        lines.append(f"dataset {number}: {member.source}")
        report.labelled_classes[member.source] = [name for name, own in zip(member.names, vouched, strict=True) if own]
    lines += table_by_class(members[0].names, columns)
    lines.append(f"{NOT_LABELLED} means that a dataset does not label the class, so its images may show such objects.")
    return lines
