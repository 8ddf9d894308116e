"""What an export tells of its training. It is made to be shipped, so it holds no path or file name of the user's."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...data.splitting.record import RUN_KEY, SplitRecord
from ...utils.errors import InputError
from ..weights.checkpoint import read_checkpoint
from ..weights.formats import export_format
from ..weights.local_paths import HASH_KEY, hash_of, paths_of

SHIPPED_RUN_KEYS = ("seed", "classes", "single_cls", "skip_bad", "epoch")
FINGERPRINT_KEY = "source"
CHECKPOINT_NAMES = ("best.pt", "last.pt")


def shipped_run(run: Mapping[str, Any]) -> dict[str, Any]:
    """Return the part of a run's record that goes into an export, with a hash by which `whole_run` finds the rest."""
    if not run:
        return {}
    shipped = {key: run[key] for key in SHIPPED_RUN_KEYS if key in run}
    shipped[RUN_KEY] = SplitRecord.from_run(run).for_export().to_entry()
    return shipped | {FINGERPRINT_KEY: _fingerprint(run)}


def whole_run(shipped: dict[str, Any], export: Path) -> dict[str, Any]:
    """Return the record in the checkpoint that an export was made from, if that is beside it. Otherwise `shipped`."""
    if FINGERPRINT_KEY not in shipped:
        return shipped
    export = export.absolute()
    if export_format(export.parent):  # the user named a file inside an export's folder
        export = export.parent
    for checkpoint in sorted(export.parent.glob("*.pt")):
        if export.name.startswith(checkpoint.stem) or checkpoint.name in CHECKPOINT_NAMES:
            with suppress(InputError):  # it may be any other program's file
                run = read_checkpoint(checkpoint)["run"]
                if _fingerprint(run) == shipped[FINGERPRINT_KEY]:
                    return run
    return shipped


def _fingerprint(run: Mapping[str, Any]) -> str:
    """It is the same on a machine where the checkpoint's paths are not known."""
    paths_hash = run.get(HASH_KEY) or hash_of(paths_of(run))
    identity = [paths_hash, run.get("epoch"), run.get("metrics")]
    return hashlib.sha256(json.dumps(identity, sort_keys=True, default=str).encode()).hexdigest()
