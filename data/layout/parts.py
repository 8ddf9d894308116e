"""What reading a split's files gives: parts, which are images with their labels, and findings."""

from collections import Counter
from dataclasses import dataclass, field

from ..files.scan_cache import cached
from ..formats.annotations import Annotations
from ..formats.base import LabelFormat, ReadSettings


@dataclass
class Part:
    """Images whose labels are in one format."""

    key: str  # names this part in the cache
    format: LabelFormat
    images: list[str]  # "" where a JSON's image is missing
    files: list[str]  # each image's label file, or ""
    annotations: Annotations


@dataclass
class Findings:
    """What was wrong with a split, and what was put right."""

    problems: list[str] = field(default_factory=list)
    repairs: Counter[str] = field(default_factory=Counter)
    orphans: list[str] = field(default_factory=list)  # label files that belong to no image

    def copy(self) -> "Findings":
        return Findings(self.problems.copy(), self.repairs.copy(), self.orphans.copy())


def read_annotations(key: str, label_format: LabelFormat, files: list[str], settings: ReadSettings) -> Annotations:
    """Read label files, or take what they held from the cache if none has changed."""
    fields = cached(f"labels {key}", files, lambda: vars(label_format.read(files, settings)), settings)
    return Annotations(**fields)
