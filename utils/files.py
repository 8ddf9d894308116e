"""Where our own files go, and writing them so that a crash leaves the previous version whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from platformdirs import user_cache_path


def cache_folder() -> Path:
    """Return the user's cache folder for this library, which may not exist yet. `YOLOV3_CACHE` overrides it."""
    return Path(os.environ.get("YOLOV3_CACHE") or user_cache_path("yolov3"))


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Open a hidden neighbour of `path`, and rename it to `path` once it is whole and on the disk."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Replace `path` atomically with UTF-8 text."""
    with atomic_write(path) as file:
        file.write(text.encode())
