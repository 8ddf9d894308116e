"""Where our own files go, and writing them so that a crash leaves the previous version whole."""

import csv
import io
import json
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from platformdirs import user_cache_path

from .console import log
from .errors import InputError

REPLACE_RETRY_SECONDS = (0.1, 0.4, 1.5)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def cache_folder() -> Path:
    """Return the user's cache folder for this library, which may not exist yet. `YOLOV3_CACHE` overrides it."""
    if chosen := os.environ.get("YOLOV3_CACHE"):
        return Path(chosen).expanduser()
    return user_cache_path("yolov3")


@contextmanager
def writing_to_cache(purpose: str) -> Iterator[None]:
    """Turn a read-only or full cache folder into advice. `purpose` names what is written, such as "the demo"."""
    try:
        yield
    except OSError as error:
        path = Path(error.filename or cache_folder()).absolute()
        folder = cache_folder().absolute()
        if not (path.is_relative_to(folder) or folder.is_relative_to(path)):
            raise  # it is about a file that was being read
        raise InputError(
            f"cannot write {purpose} to the cache folder {cache_folder()}: {error.strerror or error}. "
            "Set the environment variable YOLOV3_CACHE to a folder that is writable and has room"
        ) from error


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Open a hidden neighbour of `path`, and rename it to `path` once it is whole and on the disk."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _replace(partial, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def _replace(source: Path, target: Path) -> None:
    """Windows refuses to replace a file while another program reads it, as val.py or a virus scanner briefly does."""
    for seconds in REPLACE_RETRY_SECONDS:
        try:
            source.replace(target)
            return
        except PermissionError:
            time.sleep(seconds)
    source.replace(target)


def write_text(path: Path, text: str) -> None:
    """Replace `path` atomically with UTF-8 text."""
    with atomic_write(path) as file:
        file.write(text.encode())


def write_json(path: Path, value: object) -> None:
    """Replace `path` atomically with JSON that a person can read: indented, and with names as they were typed."""
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False))


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Replace a CSV file that a long job rewrites whole. If a spreadsheet program has locked it, write beside it."""
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    text = buffer.getvalue()

    substitute = path.with_stem(f"{path.stem}.latest")
    try:
        write_text(path, text)
    except PermissionError:
        warned_before = substitute.exists()
        write_text(substitute, text)
        if not warned_before:
            log.warning(f"{path} is open in another program. Until it is closed, the table goes to {substitute}")
    else:
        with suppress(OSError):  # it is absent, or is now open too
            substitute.unlink()


def spreadsheet_text(text: str) -> str:
    """Return text for a CSV cell. A spreadsheet would run `=1+1`; an apostrophe in front keeps it text."""
    return f"'{text}" if text.lstrip(" ").startswith(_FORMULA_STARTS) else text
