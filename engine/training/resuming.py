"""Finding the run to resume, and settling its options."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ...utils.errors import InputError
from ..options.base import flag, spellings
from ..options.train import TrainOptions
from ..runs import RunLock, checkpoint_path, newest_checkpoint, refuse_search_folder
from ..weights.checkpoint import read_checkpoint
from .relaunch import JobNotes

# How the work is done, and not what is trained. A resumed search may change these too.
EXECUTION_OPTIONS = {"device", "workers", "amp", "cache", "compile", "skip_bad", "resume", "exist_ok"}
# `data` and `unlabelled` may name the same images in a new place; preparation checks that they do.
MAY_CHANGE = EXECUTION_OPTIONS | {"epochs", "data", "unlabelled"}


class EarlierRun(NamedTuple):
    """The run to continue. A new run has none of the three, and a copy of a last.pt has no folder."""

    folder: Path | None = None
    path: Path | None = None  # of last.pt
    checkpoint: dict[str, Any] | None = None


def find_earlier_run(options: TrainOptions, notes: JobNotes | None, lock: RunLock) -> EarlierRun:
    """Return the run that this torchrun job began before it was restarted, or else the one that `--resume` names.

    Its folder is locked before its last.pt is read, so no other process can have trained beyond that state.
    """
    folder = notes.read_folder() if notes else None
    if folder and checkpoint_path(folder, "last.pt").exists():
        path = checkpoint_path(folder, "last.pt")
    elif options.resume:
        path = _find_last_checkpoint(options)
    else:
        return EarlierRun(folder)
    folder = folder or _run_folder_of(path)
    if folder:
        lock.hold(folder)
    return EarlierRun(folder, path, _read_resumable(path))


def resumed_options(options: TrainOptions, path: Path, checkpoint: dict[str, Any]) -> TrainOptions:
    """Return the saved run's options with the changes that are allowed, and refuse any other change by name."""
    training = checkpoint["training"]
    saved = TrainOptions(**training["options"])
    changeable = _changeable_options(options, path)
    for name in sorted(options.given - changeable):
        value = getattr(options, name)
        settled = getattr(saved, name)
        first_typed = training["typed"].get(name, settled)  # such as -1 for a batch size that was then fitted
        if value not in (settled, first_typed):
            raise _conflict(name, value, settled, path)
    if "epochs" in options.given:
        _check_enough_epochs(options.epochs, training["position"], path)

    changes = {name: getattr(options, name) for name in options.given & changeable}
    changes["resume"] = str(path)
    changes["device"] = options.device  # it belongs to the machine, not to the run
    return replace(saved, **changes)


@contextmanager
def advice_for_resuming(changeable: set[str], alternative: str) -> Iterator[None]:
    """Add to any message that advises a flag which `--resume` would refuse. `alternative` says what to do instead."""
    try:
        yield
    except InputError as error:
        message = error.args[0]
        mentioned = set(re.findall(r"--[a-z-]+", message))
        refused = []
        for declared in TrainOptions.declarations():
            is_mentioned = any(flag(spelling) in mentioned for spelling in spellings(declared.name))
            if is_mentioned and declared.name not in changeable:
                refused.append(flag(declared.name))
        if refused and "start a new" not in message.lower():
            error.args = (f"{message}. With --resume, {' and '.join(refused)} cannot change: for that, {alternative}",)
        raise


def named_place(options: TrainOptions, project: str | Path) -> Path:
    """Return the folder of the project that `--name` points to; without `--name`, the whole project."""
    if "name" in options.given:
        return Path(project, options.name)
    return Path(project)


def _find_last_checkpoint(options: TrainOptions) -> Path:
    """Return the last.pt that `--resume` means."""
    path = Path(str(options.resume)).expanduser()
    if options.resume in ("newest", "last.pt") and not path.exists():
        place = named_place(options, options.project)
        if newest := newest_checkpoint("last.pt", place):
            return newest
        raise InputError(f"--resume: there is no last.pt under {place}")
    if not path.is_dir():
        return path
    refuse_search_folder(path)
    if path.name == "weights":
        return path / "last.pt"
    return checkpoint_path(path, "last.pt")


def _run_folder_of(checkpoint: Path) -> Path | None:
    """Return the run folder that a checkpoint lies in now. A copy has none: it must not overwrite a later state."""
    checkpoint = checkpoint.absolute()
    folder = checkpoint.parent.parent
    if checkpoint == checkpoint_path(folder, "last.pt") and (folder / "opt.yaml").exists():
        return folder
    return None


def _read_resumable(path: Path) -> dict[str, Any]:
    checkpoint = read_checkpoint(path)
    if "training" not in checkpoint:
        raise InputError(f"{path} holds weights only. Resume from last.pt, or start a new run with --weights {path}")
    return checkpoint


def _changeable_options(options: TrainOptions, path: Path) -> set[str]:
    """`--project` and `--name` may say where the run is, or where a copy of its last.pt continues, but move nothing."""
    folder = _run_folder_of(path)
    place = named_place(options, options.project)
    if folder is None or folder.resolve().is_relative_to(place.resolve()):
        return MAY_CHANGE | {"project", "name"}
    return MAY_CHANGE


def _conflict(name: str, value: object, settled: object, path: Path) -> InputError:
    if settled is None:
        settled = "none"
    return InputError(
        f"{flag(name)} {value} conflicts with {path}, which has {settled}. With --resume, only --epochs, --device, "
        "--workers, --amp, --cache, --compile, --skip-bad and the dataset's place may change; for the rest, start a "
        "new run with --weights"
    )


def _check_enough_epochs(epochs: int, position: dict[str, Any], path: Path) -> None:
    reached = position["epoch"]
    if not position["finished"]:
        reached += 1  # the epoch in progress
    if epochs < reached:
        raise InputError(f"--epochs {epochs} is too few: {path} has reached epoch {reached}")
