"""Bringing a checkpoint of an earlier format up to date, so that the rest of the code knows only today's.

A change to what checkpoints hold is one small step in `STEPS`, which changes the checkpoint in place.

- A renamed option or hyperparameter: `rename_option("old", "new")` or `rename_hyp("old", "new")`.
- A new one needs no step if old runs should take its default. Otherwise `add_option` or `add_hyp` gives them the value
  that they ran with.
- Anything else is a function of the checkpoint. Only last.pt has the key "training".
"""

from collections.abc import Callable
from typing import Any

Checkpoint = dict[str, Any]
UpgradeStep = Callable[[Checkpoint], None]

FORMAT_VERSION = 2


def _rename_key(section: dict[str, Any], old: str, new: str) -> None:
    if old in section:
        section[new] = section.pop(old)


def rename_option(old: str, new: str) -> UpgradeStep:
    def step(checkpoint: Checkpoint) -> None:
        _rename_key(checkpoint["run"], old, new)
        if "training" in checkpoint:
            _rename_key(checkpoint["training"]["options"], old, new)
            _rename_key(checkpoint["training"]["typed"], old, new)

    return step


def rename_hyp(old: str, new: str) -> UpgradeStep:
    def step(checkpoint: Checkpoint) -> None:
        if "training" in checkpoint:
            _rename_key(checkpoint["training"]["hyp"], old, new)

    return step


def add_option(name: str, value: object) -> UpgradeStep:
    def step(checkpoint: Checkpoint) -> None:
        if "training" in checkpoint:
            checkpoint["training"]["options"].setdefault(name, value)

    return step


def add_hyp(name: str, value: object) -> UpgradeStep:
    def step(checkpoint: Checkpoint) -> None:
        if "training" in checkpoint:
            checkpoint["training"]["hyp"].setdefault(name, value)

    return step


def note_split_by_name(run: dict[str, Any]) -> None:
    """Version 0.1.0 recorded no held-out images. It chose them by its seed and their names, and its runs keep those."""
    if "seed" in run:
        run.setdefault("split", {"seed": run["seed"]})


def _keep_held_out_split(checkpoint: Checkpoint) -> None:
    note_split_by_name(checkpoint["run"])


# The steps that lead to each version from the one before, in order.
STEPS: dict[int, list[UpgradeStep]] = {
    2: [_keep_held_out_split],
}


def upgrade(checkpoint: Checkpoint) -> Checkpoint:
    """Change a checkpoint of any earlier version into one of `FORMAT_VERSION`, in place, and return it."""
    for version in range(checkpoint["format_version"] + 1, FORMAT_VERSION + 1):
        for step in STEPS[version]:
            step(checkpoint)
        checkpoint["format_version"] = version
    return checkpoint
