"""Telling the kind of a weights file from its content, without unpickling it."""

import re
import struct
from pathlib import Path

import torch

from ...utils.errors import InputError
from .formats import export_format

ORIGINAL_DARKNET_VERSION = (0, 2, 0)
ALEXEYAB_VERSION = (0, 2, 5)

_DARKNET_VERSION = struct.Struct("<3I")  # major, minor, revision
_MAX_DARKNET_VERSION = 999
_START_BYTES_READ = 64
_DARKNET_BYTES_READ = 4096
_PICKLE_BYTES_READ = 1 << 20  # the keys of a state dict come after the text of the training's results
_ZIP_START = b"PK"
_PICKLE_START = b"\x80"
_CFG_CHECKPOINT_KEY = re.compile(rb"module_list\.0\.(Conv2d|conv_0)\.weight")
_FOREIGN_STARTS = {
    b"version https://git-lfs": "is a Git LFS pointer, not the weights. Run `git lfs pull`",
    b"<": "is a web page, not the weights. Download them again",
    _PICKLE_START: "is a bare pickle, or a pickled model from before torch 1.6. Neither is read",
    bytes(12): "is filled with zeros, as an interrupted copy or download leaves it. Fetch it again",
}


def _first_bytes(path: Path, count: int) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(count)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def darknet_header(path: Path) -> bytes | None:
    """Return the bytes before the values, or None if the file does not start as Darknet's do."""
    start = _first_bytes(path, _DARKNET_BYTES_READ)
    if len(start) < _DARKNET_VERSION.size or not any(start):  # converters write version 0.0.0, but values follow
        return None
    major, minor, revision = _DARKNET_VERSION.unpack_from(start)
    if max(major, minor, revision) > _MAX_DARKNET_VERSION:
        return None
    # The count of images seen follows. It has had 64 bits since version 0.2.
    count_bytes = 8 if (major, minor) >= (0, 2) else 4
    return start[: _DARKNET_VERSION.size + count_bytes]


def is_alexeyab_header(header: bytes) -> bool:
    """Say whether AlexeyAB's Darknet wrote it. That one stretches images by default, and the original letterboxes."""
    return _DARKNET_VERSION.unpack_from(header) >= ALEXEYAB_VERSION


def is_cfg_checkpoint(path: Path) -> bool:
    """Say whether a file is a checkpoint of the older ultralytics/yolov3, which built its networks from .cfg files."""
    start = _first_bytes(path, _PICKLE_BYTES_READ)
    return start.startswith((_ZIP_START, _PICKLE_START)) and _CFG_CHECKPOINT_KEY.search(start) is not None


def pickled_classes(path: Path) -> list[str]:
    """Return what a PyTorch file names besides tensors and plain data. For any other file, say what it is."""
    start = _first_bytes(path, _START_BYTES_READ).lstrip()
    if not start:
        raise InputError(f"{path} is empty")
    if export_format(path.parent) and not start.startswith(_ZIP_START):
        raise InputError(f"{path} is part of an export, which can only be run. Give the weights that it was made from")
    for prefix, cause in _FOREIGN_STARTS.items():
        if start.startswith(prefix):
            raise InputError(f"{path} {cause}")
    if not start.startswith(_ZIP_START):
        raise InputError(f"{path} is not a PyTorch checkpoint or Darknet weights")

    try:
        return torch.serialization.get_unsafe_globals_in_checkpoint(path)
    except Exception as error:  # a damaged archive or pickle can raise nearly anything
        if "torchscript" in str(error).lower():
            raise InputError(f"{path} is a TorchScript export. To run it, end its name with .torchscript") from error
        raise InputError(f"{path} is truncated, or is a zip archive of something other than weights") from error
