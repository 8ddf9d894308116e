"""From what a user typed after `--weights` to a network."""

from pathlib import Path

from ..data.errors import InputError, blame
from ..models.yolo import Model
from ..utils.console import log
from .checkpoint import Weights, from_checkpoint, read_checkpoint
from .runs import TRAINING_RUNS, newest_checkpoint


def locate_weights(name: str | Path) -> Path:
    """Return the file meant. A bare best.pt or last.pt that is not in the current folder is the newest run's."""
    path = Path(name).expanduser()
    if path.exists():
        return path
    if str(name) in ("best.pt", "last.pt"):
        if newest := newest_checkpoint(path.name):
            log.info(f"Using {newest}, the newest run's {name}")
            return newest
        raise InputError(f"there is no {name} here or under {TRAINING_RUNS}. Train first, or give --weights a path")
    raise InputError(f"{name}: no such weights file")


def read_weights(name: str | Path, cfg: str | None = None, names: list[str] | None = None) -> Weights:
    """Read a trained network. `cfg` and `names` serve formats that hold neither."""
    path = locate_weights(name)
    return from_checkpoint(read_checkpoint(path), path)


def build_model(cfg: str, nc: int | None = None, anchors: float | None = None) -> Model:
    """Build an untrained network from what a user typed after `--cfg`."""
    with blame(cfg):
        return Model(cfg, nc=nc, anchors=anchors)
