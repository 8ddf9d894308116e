"""From what a user typed after `--weights` to a network."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import torch

from ...data.layout.class_names import read_names_file
from ...models.spec import is_cfg
from ...models.yolo import Model
from ...utils.console import log
from ...utils.errors import InputError, NoLabelsError, as_input_error
from ..runs import TRAINING_RUNS, newest_checkpoint
from .checkpoint import Weights, from_checkpoint, read_checkpoint
from .darknet import header_size, read_cfg, read_darknet
from .formats import export_format
from .ultralytics import read_peer_checkpoint

WeightsSource = str | Path | Weights

RELEASE_URL = "https://github.com/ultralytics/yolov3/releases/download/v9.6.0/"
RELEASED = ("yolov3.pt", "yolov3-spp.pt", "yolov3-tiny.pt")
_FOREIGN_STARTS = {
    b"version https://git-lfs": "is a Git LFS pointer, not the weights. Run `git lfs pull`",
    b"<": "is a web page, not the weights. Download them again",
    b"\x80": "is a bare pickle, or a checkpoint from before torch 1.6. Neither is read",
    bytes(12): "is filled with zeros, as an interrupted copy or download leaves it. Fetch it again",
    b"": "is not a PyTorch checkpoint or Darknet weights",
}


def locate_weights(name: str | Path) -> Path:
    """Return the file meant.

    Unless it is in the current folder, a bare best.pt or last.pt, or an export of one, is the newest run's, and a
    released model's name is downloaded.
    """
    if not isinstance(name, str | os.PathLike):
        raise InputError(f"weights are given as a file's path, or a list of them, not as {type(name).__name__}")
    if not str(name):
        raise InputError("--weights is empty; it takes a file")
    path = Path(name).expanduser()
    if path.exists():
        return path
    if str(name) in ("best.pt", "last.pt"):
        if newest := newest_checkpoint(path.name):
            log.info(f"Using {newest}, the newest run's {name}")
            return newest
        raise InputError(f"there is no {name} here or under {TRAINING_RUNS}. Train first, or give --weights a path")
    if (bare := re.fullmatch(r"(best|last)[\w.]+/?", str(name))) and (newest := newest_checkpoint(f"{bare[1]}.pt")):
        exported = newest.with_name(path.name)
        if not exported.exists():
            raise InputError(f"there is no {name} here, or beside {newest}")
        log.info(f"Using {exported}, the newest run's {name}")
        return exported
    if str(name) in RELEASED:
        from ...data.files.download import download

        return download(RELEASE_URL + path.name, path)
    raise InputError(f"{name}: no such weights file. The names that download themselves are {', '.join(RELEASED)}")


def locate_sources(weights: WeightsSource | Iterable[WeightsSource]) -> list[Path | Weights]:
    """Locate one network, or those of an ensemble."""
    given = list(weights) if isinstance(weights, Iterable) and not isinstance(weights, str | bytes) else [weights]
    if not given:
        raise InputError("--weights needs at least one file")
    return [source if isinstance(source, Weights) else locate_weights(source) for source in given]


def is_darknet(path: Path) -> bool:
    return path.is_file() and not export_format(path) and header_size(path) is not None


def read_weights(
    name: str | Path, cfg: str | None = None, names: list[str] | None = None, *, partial_ok: bool = False
) -> Weights:
    """Read our checkpoint, one of ultralytics/yolov3, or Darknet weights.

    `cfg` and `names` serve Darknet's files, which hold neither. `partial_ok` is for training, which can also start
    from a Darknet backbone, or from Darknet weights with other classes than their .cfg.
    """
    path = locate_weights(name)
    if export_format(path):
        raise InputError(f"{path} is an export, which can only be run. Give the weights that it was made from")
    if not path.is_file():
        raise InputError(f"{path} is not a file. Name the weights inside it, such as weights/best.pt")
    if is_cfg(path) or path.suffix.lower() in (".yaml", ".yml"):
        raise InputError(f"{path} describes a network and holds no weights; it belongs after --cfg")
    if is_darknet(path):
        return read_darknet(path, cfg, names, partial_ok)
    if classes := _pickled_classes(path):
        return read_peer_checkpoint(path, classes)
    return from_checkpoint(read_checkpoint(path), path)


def read_for_inference(path: Path, cfg: str | None, data: str | Path | None) -> Weights:
    """Read whole weights. `data`, a dataset or a .names file, is opened only if they do not name their classes."""
    names = None
    with suppress(NoLabelsError):  # images alone can calibrate an export, but name nothing
        names = names_in(data) if data and is_darknet(path) else None
    return read_weights(path, cfg, names)


def is_names_file(data: str | Path) -> bool:
    return Path(data).suffix.lower() in (".names", ".txt") and not str(data).lower().endswith(".yaml.txt")


def names_in(data: str | Path) -> list[str]:
    """Return the classes of a dataset, or of a file with one name a line."""
    from ...data.reading.read import describe_dataset, read_dataset

    if is_names_file(data):
        return read_names_file(str(Path(data).expanduser()))
    description = describe_dataset(data)
    return description.names or read_dataset(data, next(iter(description.splits), "train"), skip_bad=True).names


def check_cfg_is_used(cfg: str | None, sources: Sequence[object]) -> None:
    if cfg and not any(isinstance(source, Path) and is_darknet(source) for source in sources):
        raise InputError(f"--cfg {cfg} goes with Darknet weights only; other files describe their own network")


def _pickled_classes(path: Path) -> list[str]:
    """Return what a PyTorch file names besides tensors and plain data, without unpickling it."""
    with path.open("rb") as file:
        start = file.read(64).lstrip()
    if not start.startswith(b"PK"):
        cause = next(cause for prefix, cause in _FOREIGN_STARTS.items() if start.startswith(prefix))
        raise InputError(f"{path} {cause if start else 'is empty'}")
    try:
        return torch.serialization.get_unsafe_globals_in_checkpoint(path)
    except Exception as error:  # a damaged archive or pickle can raise nearly anything
        if "torchscript" in str(error).lower():
            raise InputError(f"{path} is a TorchScript export. To run it, end its name with .torchscript") from error
        raise InputError(f"{path} is truncated, or is a zip archive of something other than weights") from error


def build_model(cfg: str, nc: int | None = None, anchors: float | None = None) -> Model:
    """Build an untrained network from what a user typed after `--cfg`: model YAML or a Darknet .cfg."""
    with as_input_error(cfg):
        return Model(read_cfg(cfg)[0] if is_cfg(cfg) else cfg, nc=nc, anchors=anchors)
