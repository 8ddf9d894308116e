"""Keeping the user's paths out of the checkpoints that are shipped.

val.py and detect.py find the dataset and a few of its images from the checkpoint. best.pt holds only a hash of those
paths, and the paths themselves stay in the user's cache folder and in last.pt.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...utils.files import cache_folder, write_text

PATH_KEYS = ("data", "samples")  # of a checkpoint's "run"
HASH_KEY = "paths_hash"


def paths_of(run: Mapping[str, Any]) -> dict[str, Any]:
    return {key: run[key] for key in PATH_KEYS if key in run}


def hash_of(paths: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(paths).encode()).hexdigest()


def _cache_file(paths_hash: str) -> Path:
    return cache_folder() / "run-paths" / f"{paths_hash}.json"


def without_paths(run: Mapping[str, Any]) -> dict[str, Any]:
    """Return a run's record with a hash in place of its paths, which are saved in the cache."""
    paths = paths_of(run)
    if not paths:
        return dict(run)
    paths_hash = hash_of(paths)
    file = _cache_file(paths_hash)
    with suppress(OSError):  # last.pt has them too
        file.parent.mkdir(parents=True, exist_ok=True)
        write_text(file, json.dumps(paths))
    record = {key: value for key, value in run.items() if key not in paths}
    return record | {HASH_KEY: paths_hash}


def cached_paths(paths_hash: object) -> dict[str, Any] | None:
    """Return the paths with this hash, if this user's cache has them."""
    if not isinstance(paths_hash, str) or not re.fullmatch("[0-9a-f]{64}", paths_hash):
        return None
    try:
        return json.loads(_cache_file(paths_hash).read_bytes())
    except (OSError, ValueError):
        return None
