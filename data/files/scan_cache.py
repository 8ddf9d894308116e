"""Remember what was read from a set of files until one of them changes. Entries hold arrays and JSON, no pickles."""

import hashlib
import json
import os
import time
from array import array
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import compress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from ...utils.files import atomic_write, cache_folder
from .bulk import map_files

Fields = dict[str, Any]  # arrays, and values that JSON can hold

_VERSION = 6  # raise it when a reader's results change
# A file written this recently could be written again within one tick of its file system's clock, unnoticed.
SETTLING_SECONDS = 2.0
_DIGEST_LENGTH = 32
_FEW_FILES = 16  # quicker to open than a cache entry
_STAMP_COLUMNS = 3  # size, mtime, ctime
_STAMP_TIMES = slice(1, 3)
_ABSENT_STAMP = (-1, 0, 0)


def cached(purpose: str, files: Sequence[str], read: Callable[[], Fields], settings: object = None) -> Fields:
    """Return `read()`, or its stored result if `files` and `settings` are unchanged. Each `purpose` has one entry."""
    name = _digest(purpose.encode(errors="surrogatepass"))
    entry = cache_folder() / "scans" / f"{name}.npz"
    stamps = array("d")
    for stamp in map_files(_stamp, files, "Checking files"):
        stamps.extend(stamp)
    signature = _digest(json.dumps([_VERSION, settings, files]).encode() + stamps.tobytes())
    stored = _load(entry, signature)
    if stored is not None:
        return stored
    times = np.frombuffer(stamps).reshape(-1, _STAMP_COLUMNS)[:, _STAMP_TIMES]
    is_settled = (np.abs(times - time.time()) >= SETTLING_SECONDS).all()
    fields = read()
    if is_settled:
        with suppress(OSError):  # a read-only or full cache folder only costs time
            _store(entry, signature, fields)
    return fields


def names_where(test: Callable[[str], bool], folder: str, names: Sequence[str]) -> list[str]:
    """Return the names of those files in a folder that pass a test of their contents. Many files' results are kept."""
    prefix = os.path.join(folder, "")
    files = [prefix + name for name in names]

    def read() -> Fields:
        return {"passed": np.fromiter(map_files(test, files, "Checking files"), bool)}

    if len(files) <= _FEW_FILES:
        return list(compress(names, map(test, files)))
    return list(compress(names, cached(f"{test.__name__} {folder}", files, read)["passed"]))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:_DIGEST_LENGTH]


def _stamp(file: str) -> tuple[float, float, float]:
    try:
        status = os.stat(file)
    except OSError:
        return _ABSENT_STAMP
    return status.st_size, status.st_mtime, status.st_ctime  # ctime notices a copy that kept its mtime


def _load(entry: Path, signature: str) -> Fields | None:
    try:
        with entry.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            if stored["signature"] != signature:
                return None
            arrays = {key: stored[key] for key in stored if key not in ("signature", "json")}
            return arrays | json.loads(stored["json"].tobytes())
    except (OSError, ValueError, KeyError, EOFError, BadZipFile):
        return None


def _store(entry: Path, signature: str, fields: Fields) -> None:
    arrays: Fields = {key: value for key, value in fields.items() if isinstance(value, np.ndarray)}
    text = json.dumps({key: value for key, value in fields.items() if key not in arrays})
    entry.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(entry) as file:
        np.savez(file, signature=signature, json=np.frombuffer(text.encode(), np.uint8), **arrays)
