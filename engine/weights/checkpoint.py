"""Our checkpoint format: tensors and plain data only, so `torch.load(weights_only=True)` opens it anywhere."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ...models.yolo import Model
from ...utils.errors import InputError, as_input_error
from ...utils.files import atomic_write
from .upgrade import FORMAT_VERSION, upgrade

FORMAT = "yolov3"


@dataclass
class Weights:
    """A trained network, from a file of any format, and what is known of its training."""

    model: Model  # fp32, on the CPU, with `names`
    imgsz: int | None = None
    multi_label: bool = False
    thresholds: list[float] | None = None  # each class's best-F1 confidence
    run: dict[str, Any] = field(default_factory=dict)  # data, seed, classes, single_cls, samples, epoch, metrics
    backbone_only: bool = False  # the file held only the first layers; the rest are untrained


def to_checkpoint(weights: Weights) -> dict[str, Any]:
    """Return what inference and fine-tuning need. last.pt adds the training state under "training"."""
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "spec": weights.model.yaml,
        "names": list(weights.model.names),
        "state_dict": {key: value.detach().cpu() for key, value in weights.model.state_dict().items()},
        "imgsz": weights.imgsz,
        "multi_label": weights.multi_label,
        "thresholds": weights.thresholds,
        "run": weights.run,
    }


@contextmanager
def _checksums(enabled: bool) -> Iterator[None]:
    """A zip's checksums take nine tenths of a save and torch.load ignores them, so the large last.pt goes without."""
    before = torch.serialization.get_crc32_options()
    torch.serialization.set_crc32_options(enabled)
    try:
        yield
    finally:
        torch.serialization.set_crc32_options(before)


def save_checkpoint(checkpoint: Mapping[str, Any], path: Path) -> None:
    """Write atomically: a kill or a full disk leaves the previous file."""
    with atomic_write(path) as file, _checksums("training" not in checkpoint):
        try:
            torch.save(dict(checkpoint), file)
        except RuntimeError as error:  # torch reports a failed write as a damaged archive, which hides the cause
            raise error.__context__ if isinstance(error.__context__, OSError) else error from None


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Open one of our checkpoints, with its tensors on the CPU, and upgrade it to today's format."""
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except Exception as error:  # a damaged archive or pickle can raise nearly anything
        raise InputError(f"{path} is truncated, or is not a checkpoint that this library wrote") from error
    if not isinstance(checkpoint, dict) or checkpoint.get("format") != FORMAT:
        raise InputError(f"{path} is not a checkpoint that this library wrote")
    if checkpoint["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path} has format version {checkpoint['format_version']}; upgrade yolov3 to open it")
    return upgrade(checkpoint)


def restore_model(spec: Mapping[str, Any], state_dict: Mapping[str, Tensor], names: list[str]) -> Model:
    """Build a model around these tensors, without the cost of initialising it. Raises ValueError if they differ."""
    with torch.device("meta"):
        model = Model(spec)
    tensors = {key: value.float() if value.is_floating_point() else value for key, value in state_dict.items()}
    try:
        model.load_state_dict(tensors, assign=True)
    except RuntimeError as error:
        raise ValueError(f"its tensors do not fit its model: {str(error)[:300]}") from error
    model.names = list(names)
    return model


def from_checkpoint(checkpoint: Mapping[str, Any], source: Path) -> Weights:
    with as_input_error(source):
        model = restore_model(checkpoint["spec"], checkpoint["state_dict"], checkpoint["names"])
    return Weights(model, checkpoint["imgsz"], checkpoint["multi_label"], checkpoint["thresholds"], checkpoint["run"])
