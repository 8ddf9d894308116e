"""What an image's file name says about where the image came from."""

import os
import re
from typing import NamedTuple

ROBOFLOW_MARK = ".rf."  # Roboflow names each augmented copy of a picture `NAME.rf.HASH.jpg`

_DIGITS = re.compile(r"([0-9]+)")
_VIDEO_PREFIX = re.compile(r"(frame|[._](mp4|mov|avi|mkv|webm))[-_ .#]*$", re.IGNORECASE)
_PHOTO_PREFIX = re.compile(r"_?(IMG|DSC|DSCF|DSCN|PXL)_?")


class Series(NamedTuple):
    """The images of one folder whose names differ only in their last number."""

    folder: str
    prefix: str
    suffix: str

    @property
    def is_video(self) -> bool:
        """Whether the names say that they are frames, as `frame_0012.png` and `clip_mp4-12.jpg` do."""
        return _VIDEO_PREFIX.search(self.prefix) is not None

    @property
    def is_photos(self) -> bool:
        """Whether the names are those that a camera gives to its photos, such as `IMG_0012.JPG`."""
        return _PHOTO_PREFIX.fullmatch(self.prefix) is not None


def original_name(path: str) -> str:
    """Return the file's name without its extension, and without what Roboflow adds to it."""
    stem, _ = os.path.splitext(os.path.basename(path))
    original, _, _ = stem.partition(ROBOFLOW_MARK)
    return original


def place_in_series(path: str) -> tuple[Series, int] | None:
    """Return an image's series and its number in that, or None if its name has no number."""
    parts = _DIGITS.split(original_name(path))
    if len(parts) == 1:
        return None
    *before, number, suffix = parts
    return Series(os.path.dirname(path), "".join(before), suffix), int(number)


def natural_key(path: str) -> list[int | str]:
    """Return a key that sorts file names with their numbers by value, so that `9.png` comes before `10.png`."""
    parts = _DIGITS.split(original_name(path))
    return [int(part) if _DIGITS.fullmatch(part) else part for part in parts]
