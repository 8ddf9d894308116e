"""Finding the run to resume, and settling its options."""

import os
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from ...utils.errors import InputError
from ..options.base import flag
from ..options.train import TrainOptions
from ..runs import newest_checkpoint
from ..weights.checkpoint import read_checkpoint

# `data` may name the same dataset in a new place; preparation checks that it does.
MAY_CHANGE = {"epochs", "workers", "device", "data", "resume"}
_calls = count()


def restart_note() -> Path | None:
    """Return this run's file in torchrun's log folder, which lasts across the job's restarts and no longer.

    It holds the run's folder. A script may train several times, so each call has its own.
    """
    error_file = os.environ.get("TORCHELASTIC_ERROR_FILE")  # LOGS/attempt_N/RANK/error.json
    return Path(error_file).parents[2] / f"yolov3-run-{next(_calls)}.txt" if error_file else None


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
    """Return the run folder that a checkpoint lies in now. A copy has none: it must not overwrite a later state."""
    weights = checkpoint.absolute().parent
    in_place = (checkpoint.name, weights.name) == ("last.pt", "weights") and (weights.parent / "opt.yaml").exists()
    return weights.parent if in_place else None


def read_resumable(path: Path) -> dict[str, Any]:
    checkpoint = read_checkpoint(path)
    if "training" not in checkpoint:
        raise InputError(f"{path} holds weights only. Resume from last.pt, or start a new run with --weights {path}")
    return checkpoint


def resumed_options(options: TrainOptions, path: Path, checkpoint: dict[str, Any]) -> TrainOptions:
    """Return the saved run's options with the changes that are allowed, and refuse any other by name."""
    training = checkpoint["training"]
    saved = TrainOptions(**training["options"])
    # --project and --name may say where the run is, or where a copied checkpoint's new run goes, but move nothing.
    folder, named = run_folder_of(path), Path(options.project, options.name if "name" in options.given else "")
    free = MAY_CHANGE | {"exist_ok"}
    if not folder or folder.resolve().is_relative_to(named.resolve()):
        free |= {"project", "name"}
    for name in sorted(options.given - free):
        typed, before = getattr(options, name), getattr(saved, name)
        if typed not in (before, training["typed"].get(name, before)):
            raise InputError(
                f"{flag(name)} {typed} conflicts with {path}, which has {'none' if before is None else before}. With "
                "--resume, only --epochs, --workers, --device and the dataset's place may change; "
                "for the rest, start a new run with --weights"
            )
    position = training["position"]
    begun = position["epoch"] + (not position["finished"])
    if "epochs" in options.given and options.epochs < begun:
        raise InputError(f"--epochs {options.epochs} is too few: {path} has reached epoch {begun}")
    changes: dict[str, Any] = {name: getattr(options, name) for name in options.given & free}
    # The device belongs to the machine, not to the run.
    changes |= {"resume": str(path), "device": options.device}
    return replace(saved, **changes)
