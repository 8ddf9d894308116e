"""Checkpoints of ultralytics/yolov3, which are pickled modules, read without their code and without running any.

torch's restricted unpickler opens them, with an inert stand-in for each class on our list. The network is then built
from its YAML, like any other, and compared with what was pickled.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ...models.activations import ACTIVATIONS
from ...models.spec import OPTIONAL_KEYS, REQUIRED_KEYS, Spec
from ...utils.errors import InputError, as_input_error
from .checkpoint import Weights, restore_model

MAX_MODULES = 100_000
_KNOWN_CLASSES = re.compile(
    r"models\.yolo\.(Model|DetectionModel|Detect)"
    r"|models\.common\.(Conv|Bottleneck|C3|SPP|SPPF|Concat)"
    r"|torch\.nn\.modules\.\w+\.(Conv2d|BatchNorm2d|SyncBatchNorm|MaxPool2d|ZeroPad2d|Upsample|Sequential|ModuleList"
    rf"|{'|'.join(ACTIVATIONS)})"
    # Training leaves these among the options and scores.
    r"|numpy\.(dtype|ndarray|_?core\.multiarray\.(_reconstruct|scalar))"
    r"|pathlib(\._local)?\.\w*Path"
    r"|argparse\.Namespace"
)
_SETTINGS = ("stride", "padding", "dilation", "kernel_size", "scale_factor", "mode", "eps", "add")


class _StandIn:
    """Takes the place of a pickled class or function, and only keeps its attributes."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        if isinstance(state, dict):
            vars(self).update(state)


def read_peer_checkpoint(path: Path, classes: Sequence[str]) -> Weights:
    """Read a checkpoint whose pickle names these classes."""
    if any(name.startswith("ultralytics.nn.") for name in classes):
        raise InputError(
            f"{path} holds {max(classes, key=lambda name: name.startswith('ultralytics.nn.tasks'))}, a model of the "
            "`ultralytics` package. Its anchor-free head is not YOLOv3's, even in yolov3u.pt"
        )
    if unknown := sorted(name for name in classes if not _KNOWN_CLASSES.fullmatch(name)):
        raise InputError(f"{path} holds {', '.join(unknown[:5])}, which is no part of a YOLOv3 checkpoint that we read")
    stand_ins: list[Any] = [(type(name.rpartition(".")[2], (_StandIn,), {}), name) for name in classes]
    try:
        with torch.serialization.safe_globals(stand_ins):
            checkpoint = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except Exception as error:  # a damaged archive or pickle can raise nearly anything
        raise InputError(f"{path} is damaged, or is not a checkpoint of ultralytics/yolov3") from error
    try:
        with as_input_error(path):
            return _rebuild(checkpoint if isinstance(checkpoint, dict) else {"model": checkpoint})
    except (AttributeError, KeyError, TypeError, IndexError, RuntimeError) as error:
        raise InputError(f"{path} does not hold a model as ultralytics/yolov3 saves it ({error!r})") from error


def _rebuild(checkpoint: dict[str, Any]) -> Weights:
    pickled = checkpoint.get("ema") or checkpoint["model"]
    modules = dict(_named_modules(pickled))
    head = list(modules["model"]._modules.values())[-1]
    anchors = head._buffers["anchors"].float() * head.stride.float().view(-1, 1, 1)
    spec: Spec = {key: value for key, value in pickled.yaml.items() if key in REQUIRED_KEYS + OPTIONAL_KEYS}
    spec |= {"nc": head.nc, "anchors": anchors.flatten(1).tolist(), "activation": _activation(modules)}
    spec.pop("names", None)
    state = {
        f"{prefix}.{name}": _unmapped(tensor)
        for prefix, module in modules.items()
        for name, tensor in (module._parameters | module._buffers).items()
        if tensor is not None and name != "anchor_grid"  # a cache, which old versions saved
    }
    model = restore_model(spec, state, _names(getattr(pickled, "names", None), head.nc))
    for name, module in model.named_modules():
        _compare(name, module, modules.get(name))
    options = checkpoint.get("opt")
    imgsz = options.get("imgsz") if isinstance(options, dict) else None
    return Weights(model, imgsz if isinstance(imgsz, int) else None)


def _unmapped(tensor: Tensor) -> Tensor:
    """Copy a tensor out of the memory-mapped file, which its owner may yet overwrite."""
    return tensor.detach().to(torch.float32 if tensor.is_floating_point() else tensor.dtype, copy=True)


def _named_modules(root: Any) -> Iterator[tuple[str, Any]]:
    pending = [("", root)]
    for _ in range(MAX_MODULES):
        if not pending:
            return
        name, module = pending.pop()
        yield name, module
        if name.count(".") > 16:
            break
        pending += [(f"{name}.{key}".lstrip("."), child) for key, child in module._modules.items() if child]
    raise ValueError(f"its model contains itself, or more than {MAX_MODULES:,} modules")


def _activation(modules: dict[str, Any]) -> str:
    """The YAML does not say which activation its version used; the pickled modules do."""
    found = {
        f"nn.{type(module).__name__}({getattr(module, 'negative_slope', getattr(module, 'alpha', ''))})"
        for name, module in modules.items()
        if name.endswith(".act")
    }
    if len(found) != 1:
        raise ValueError(f"a model has one activation throughout, not {', '.join(sorted(found)) or 'none'}")
    return found.pop()


def _names(names: Any, count: int) -> list[str]:
    if not isinstance(names, list | tuple | dict) or len(names) != count:
        return [str(index) for index in range(count)]
    return [str(names[index]) for index in range(count)]


def _compare(name: str, ours: nn.Module, theirs: Any) -> None:
    """A fork may have changed a layer's code, so that the same YAML means something else."""
    for setting in _SETTINGS:
        built, saved = vars(ours).get(setting), getattr(theirs, setting, None)
        if not isinstance(built, Tensor | None) and saved is not None and _plain(built) != _plain(saved):
            raise ValueError(f"{name} has {setting}={saved}, but its YAML gives {built}; was its code modified?")


def _plain(value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return value
    return value[0] if len(set(value)) == 1 else list(value)
