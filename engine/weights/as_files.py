"""Letting every `run` take a model in memory as its weights. Options hold only text, so the model is saved first."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..runs import create_run_folder

KEPT_MODELS = Path("runs/models")


@contextmanager
def weights_as_files(options: dict[str, Any], keep: bool = False) -> Iterator[dict[str, Any]]:
    """Yield a `run`'s keywords with the path of a checkpoint in place of each model among its weights.

    The checkpoints are temporary. With `keep`, they stay in a new folder under `KEPT_MODELS`.
    """
    weights = options.get("weights")
    given: Sequence[Any] = weights if isinstance(weights, list | tuple) else [weights]
    if all(isinstance(source, str | os.PathLike | None) for source in given):
        yield options
        return

    from .checkpoint import Weights, save_checkpoint, to_checkpoint  # loads torch
    from .locate import locate_sources

    sources = locate_sources(given)
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if keep and any(isinstance(source, Weights) for source in sources):
            folder = create_run_folder(KEPT_MODELS, "exp")
        paths = []
        for index, source in enumerate(sources):
            if isinstance(source, Weights):
                path = folder / f"model{index or ''}.pt"
                save_checkpoint(to_checkpoint(source), path)
                paths.append(path)
            else:
                paths.append(source)
        yield options | {"weights": paths[0] if len(paths) == 1 else paths}
