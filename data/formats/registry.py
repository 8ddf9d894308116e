"""The formats that have one label file per image, and the writers. A new one needs its module and an entry here."""

from ...utils.errors import InputError
from ..files.finder import Finder
from ..files.paths import suffix
from ..files.scan_cache import names_where
from .base import PerImageFormat
from .coco import CocoWriter
from .labelme import LABELME, LabelmeWriter
from .voc import VOC, VocWriter
from .writing import DatasetWriter
from .yolo import YOLO, YoloWriter

PER_IMAGE_FORMATS = (YOLO, VOC, LABELME)
WRITERS: dict[str, type[DatasetWriter]] = {
    "yolo": YoloWriter,
    "coco": CocoWriter,
    "voc": VocWriter,
    "labelme": LabelmeWriter,
}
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


def label_files_in(folder: str, label_format: PerImageFormat, finder: Finder) -> list[str]:
    """Return the names of a folder's files that are in this format."""
    length = len(label_format.suffix)  # slicing is faster than `suffix`, and this runs for every file
    names = [name for name in finder.listing(folder).files if name[-length:].lower() == label_format.suffix]
    if label_format.recognises:
        return names_where(label_format.recognises, folder, names)
    return names


def is_empty(file: str) -> bool:
    """Say whether a label file has no objects. One that cannot be read is left for its reader to report."""
    try:
        return format_of(file).is_empty(file)
    except (OSError, InputError):
        return False
