"""What a check found, and its text in the console and in report.txt."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...data.dataset import Dataset
from ...utils.console import log
from ...utils.files import write_text

MAX_LINES_PRINTED = 100  # per section; report.txt has them all

Section = list[str]


@dataclass
class Report:
    """What `yolov3.check.run` found in a dataset.

    Attributes:
        file: The path of report.txt. The contact sheets and the label plot are beside it.
        datasets: Each split that could be read, by name, without its bad images. Several datasets are joined.
        errors: The problems that stop training, unless `skip_bad` leaves their images out.
        warnings: What looks wrong, but does not stop training.
        shared_images: Pairs of paths: an image in train, and its copy or near copy in val or test.
        anchor_recall: The share of the training objects, from 0 to 1, that match an anchor of `cfg`. It is None if
            there are no objects, or if the model gives only a number of anchors.
        labelled_classes: With several datasets, the names of the classes that each one labels, by its path.

    Example:
        >>> from yolov3 import check
        >>> report = check.run(data="path/to/export", noplots=True)
        >>> for error in report.errors:
        ...     print(error)
        >>> print(len(report.datasets["train"]), report.anchor_recall)
    """

    file: Path
    datasets: dict[str, Dataset]
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    shared_images: list[tuple[str, str]] = field(default_factory=list)
    anchor_recall: float | None = None
    labelled_classes: dict[str, list[str]] = field(default_factory=dict)


def publish(report: Report, facts: Sequence[Section]) -> None:
    """Write and print the sections of `facts`, then the warnings and errors. Repeated ones are dropped."""
    report.warnings = list(dict.fromkeys(report.warnings))
    report.errors = list(dict.fromkeys(report.errors))
    sections = [
        *facts,
        [f"warning: {warning}" for warning in report.warnings],
        [f"error: {error}" for error in report.errors],
        [f"Errors: {len(report.errors):,}. Warnings: {len(report.warnings):,}."],
    ]
    write_text(report.file, _as_text(sections) + "\n")
    printed = _as_text([_shortened(section) for section in sections])
    log.info(f"{printed} Saved in {report.file.parent}")


def _as_text(sections: Sequence[Section]) -> str:
    paragraphs = ["\n".join(section) for section in sections if section]
    text = "\n\n".join(paragraphs)
    return text.encode(errors="backslashreplace").decode()  # a file's name need not be valid Unicode


def _shortened(section: Section) -> Section:
    not_printed = len(section) - MAX_LINES_PRINTED
    if not_printed <= 0:
        return section
    return [*section[:MAX_LINES_PRINTED], f"and {not_printed:,} more lines"]
