"""The formats that have one label file per image, and the writers. A new one needs its module and an entry here."""

from ...utils.errors import InputError
from ..files.paths import suffix
from .base import PerImageFormat
from .coco import CocoWriter
from .voc import VOC, VocWriter
from .writing import DatasetWriter
from .yolo import YOLO, YoloWriter

PER_IMAGE_FORMATS = (YOLO, VOC)
WRITERS: dict[str, type[DatasetWriter]] = {"yolo": YoloWriter, "coco": CocoWriter, "voc": VocWriter}
_BY_SUFFIX = {label_format.suffix: label_format for label_format in PER_IMAGE_FORMATS}


def format_of(file: str) -> PerImageFormat:
    """Return a label file's format. An image without a label file, "", is read as an empty YOLO file."""
    return _BY_SUFFIX[suffix(file)] if file else YOLO


def preferred_formats(has_names: bool) -> list[PerImageFormat]:
    """Return the formats in the order that decides between an image's label files.

    Where an image has two, the text was converted from the other. It serves only if the classes' names are known.
    """
    if has_names:
        return list(PER_IMAGE_FORMATS)
    return sorted(PER_IMAGE_FORMATS, key=lambda label_format: not label_format.names_its_classes)


def is_empty(file: str) -> bool:
    """Say whether a label file has no objects. One that cannot be read is left for its reader to report."""
    try:
        return format_of(file).is_empty(file)
    except (OSError, InputError):
        return False
