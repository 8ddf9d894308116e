"""Finding the run to resume, and settling its options."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...data.errors import InputError
from ...utils.files import write_text
from ..checkpoint import read_checkpoint
from ..options.base import flag
from ..options.train import TrainOptions
from ..runs import newest_checkpoint

# `data` may name the same dataset in a new place; preparation checks that it does.
MAY_CHANGE = {"epochs", "workers", "device", "data", "resume"}
LOCATE_THE_RUN = {"project", "name", "exist_ok"}
RESTART_NOTE = "yolov3-run.txt"


def _restart_note() -> Path | None:
    """Return a file that lasts across torchrun's restarts of this job and no longer, in its log folder."""
    error_file = os.environ.get("TORCHELASTIC_ERROR_FILE")  # LOGS/attempt_N/RANK/error.json
    return Path(error_file).parents[2] / RESTART_NOTE if error_file else None


def note_for_restart(folder: Path) -> None:
    if note := _restart_note():
        write_text(note, str(folder.resolve()))


def folder_before_restart() -> Path | None:
    """Return the run folder of this job's earlier attempt, if torchrun has restarted it."""
    note = _restart_note()
    return Path(note.read_text(encoding="utf-8")) if note and note.is_file() else None


def find_last_checkpoint(options: TrainOptions) -> Path:
    """Return the last.pt that `--resume` means."""
    if options.resume in ("newest", "last.pt") and not Path(options.resume).exists():
        place = Path(options.project, options.name if "name" in options.given else "")
        if newest := newest_checkpoint("last.pt", place):
            return newest
        raise InputError(f"--resume: there is no last.pt under {place}")
    path = Path(str(options.resume)).expanduser()
    if path.is_dir():
        return path / "last.pt" if path.name == "weights" else path / "weights" / "last.pt"
    return path


def run_folder_of(checkpoint: Path) -> Path | None:
    """Return the run folder that a checkpoint lies in now, unless it was taken out of its own."""
    weights = checkpoint.absolute().parent
    return weights.parent if weights.name == "weights" and (weights.parent / "opt.yaml").exists() else None


def read_resumable(path: Path) -> dict[str, Any]:
    checkpoint = read_checkpoint(path)
    if "training" not in checkpoint:
        raise InputError(f"{path} holds weights only. Resume from last.pt, or start a new run with --weights {path}")
    return checkpoint


def resumed_options(options: TrainOptions, path: Path, checkpoint: dict[str, Any]) -> TrainOptions:
    """Return the saved run's options with the changes that are allowed, and refuse any other by name."""
    training = checkpoint["training"]
    saved = TrainOptions(**training["options"])
    for name in sorted(options.given - MAY_CHANGE - LOCATE_THE_RUN):
        typed, before = getattr(options, name), getattr(saved, name)
        if typed not in (before, training["typed"].get(name, before)):
            raise InputError(
                f"{flag(name)} {typed} conflicts with {path}, which has {before}. With --resume, only --epochs, "
                "--workers and --device may change; for the rest, start a new run with --weights"
            )
    position = training["position"]
    begun = position["epoch"] + (not position["finished"])
    if "epochs" in options.given and options.epochs < begun:
        raise InputError(f"--epochs {options.epochs} is too few: {path} has reached epoch {begun}")
    changes: dict[str, Any] = {name: getattr(options, name) for name in options.given & MAY_CHANGE}
    # The device belongs to the machine, not to the run.
    changes |= {"resume": str(path), "device": options.device}
    return replace(saved, **changes)
