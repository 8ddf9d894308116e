"""The record that describes a label format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from .annotations import Annotations


class BoxFormat(Enum):
    """What the four numbers of a box mean."""

    NORMALISED_CXCYWH = auto()
    PIXEL_XYXY = auto()
    PIXEL_XYWH = auto()


class ReadSettings(NamedTuple):
    """What the dataset says about its labels. A change to these makes the cache read the labels again."""

    names: Sequence[str] = ()
    has_keypoints: bool | None = None  # None if the dataset does not say


@dataclass(frozen=True, kw_only=True)
class LabelFormat:
    """How to read a format's files, and how to understand and cite what they hold."""

    name: str  # as messages show it
    suffix: str
    box_format: BoxFormat
    read: Callable[[Sequence[str], ReadSettings], Annotations]
    location: str = "{file}:{location}"  # how a message cites one label


@dataclass(frozen=True, kw_only=True)
class PerImageFormat(LabelFormat):
    """A format with one file per image, named after that image. `read` takes these files in the images' order."""

    names_its_classes: bool
    is_empty: Callable[[str], bool]  # whether a file has no objects; it may raise OSError or InputError
    recognises: Callable[[str], bool] | None = None  # tells its files from others with the same suffix
    image_path: Callable[[str], str] | None = None  # returns the image that a file says it is for
