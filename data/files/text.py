"""Read a user's file whole, within a size limit."""

import os
import stat
from pathlib import Path

from ...utils.errors import InputError


def read_bytes(path: str | Path, limit: int) -> bytes:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{path}: is not a file")
        if status.st_size > limit:
            raise InputError(f"{path}: {status.st_size:,} bytes is past the limit of {limit:,} for such a file")
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def read_text(path: str | Path, limit: int) -> str:
    """Return UTF-8 text without byte order marks, which files joined by `cat` also have in the middle."""
    advice = "is not UTF-8 text. Save it as UTF-8"
    try:
        text = read_bytes(path, limit).decode()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: {advice}") from error
    if "\0" in text:
        raise InputError(f"{path}: {advice}")
    return text.replace("\ufeff", "")
