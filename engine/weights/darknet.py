"""Darknet's weights files: a short header, then every convolution's float32 values in the order of the .cfg."""

import re
import struct
from itertools import accumulate
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ...data.files.text import read_text
from ...data.layout.class_names import read_names_file
from ...data.limits import MAX_YAML_BYTES
from ...models.darknet.blocks import DarknetConv
from ...models.darknet.translation import translate_cfg
from ...models.spec import Spec, is_cfg
from ...models.yolo import Model
from ...utils.console import log
from ...utils.errors import InputError, as_input_error
from .checkpoint import Weights, restore_model

_VERSION = struct.Struct("<3I")  # major, minor, revision
# What Darknet appends to the .cfg's name when it saves weights.
_SAVED_AS = re.compile(r"(_(best|last|final|ema|\d+))?\.(weights|backup|conv\.\d+)$", re.IGNORECASE)


def read_cfg(path: str | Path) -> tuple[Spec, int | None]:
    """Return a .cfg's network and its input size."""
    with as_input_error(path):
        return translate_cfg(read_text(Path(path).expanduser(), MAX_YAML_BYTES))


def header_size(path: Path) -> int | None:
    """Return the bytes before the values, or None if the file does not start as Darknet's do."""
    with path.open("rb") as file:
        start = file.read(4096)
    major, minor, revision = _VERSION.unpack_from(start.ljust(_VERSION.size, b"\xff"))
    if max(major, minor, revision) >= 1000 or not any(start):  # converters write version 0.0.0, but values follow
        return None
    return _VERSION.size + (8 if 10 * major + minor >= 2 else 4)  # then comes the count of images seen


def read_darknet(path: Path, cfg: str | None, names: list[str] | None, partial_ok: bool) -> Weights:
    """Read weights with their .cfg. `partial_ok` also takes a backbone, or weights for another number of classes."""
    cfg_path = _locate_cfg(path, cfg)
    spec, imgsz = read_cfg(cfg_path)
    offset = header_size(path) or 0
    count = (path.stat().st_size - offset) / 4
    with as_input_error(cfg_path):
        empty = _empty_model(spec)
    layers = _stored_layers(empty)
    ends = list(accumulate(sum(tensor.numel() for tensor in layer.values()) for layer in layers))
    if count not in ends:
        per_class = sum(conv.weight.numel() + conv.bias.numel() for conv in empty.head.m) // empty.head.no
        classes = empty.nc + (count - ends[-1]) / per_class
        if classes < 1 or not classes.is_integer():
            raise InputError(
                f"{path} has {path.stat().st_size:,} bytes, but {cfg_path} needs {4 * ends[-1] + offset:,}. "
                "The file is truncated, or belongs to another .cfg"
            )
        if not partial_ok:
            raise InputError(f"{path} fits classes={classes:.0f}, but {cfg_path} has classes={empty.nc}")
        spec["nc"] = int(classes)
        empty = _empty_model(spec)
        layers = _stored_layers(empty)
    elif count < ends[-1]:
        layers = layers[: ends.index(int(count)) + 1]
        share = f"{path} holds the first {len(layers)} of the {len(ends)} convolutions of {cfg_path}"
        if not partial_ok:
            raise InputError(f"{share}. Such a backbone can start a training, but cannot detect")
        log.info(f"{share}; the rest start untrained")
        empty = Model(spec)

    stored = {key: tensor for layer in layers for key, tensor in layer.items()}
    values = np.fromfile(path, "<f4", offset=offset)
    if not np.isfinite([values.min(), values.max()]).all():
        raise InputError(f"{path} holds NaN or infinite values; the training that wrote it had diverged")
    pieces = np.split(values, list(accumulate(tensor.numel() for tensor in stored.values()))[:-1])
    state = {key: torch.tensor(0) if value.is_meta else value for key, value in empty.state_dict().items()}
    # Separate storages, so that freeing or saving one tensor does not involve the whole file.
    state |= {key: torch.tensor(piece).view(stored[key].shape) for key, piece in zip(stored, pieces, strict=True)}
    trained = count >= ends[-1] or count not in ends
    names = _class_names(path, cfg_path, empty.nc, names) if trained else empty.names
    return Weights(restore_model(spec, state, names), imgsz, backbone_only=not trained)


def _empty_model(spec: Spec) -> Model:
    with torch.device("meta"):
        return Model(spec)


def _stored_layers(model: Model) -> list[dict[str, Tensor]]:
    """Return each convolution's tensors by state-dict key, all in the file's order."""
    keys: dict[int, list[str]] = {}
    for index, unit in enumerate(model.model):
        if isinstance(unit, DarknetConv):
            normalized = isinstance(unit.bn, nn.BatchNorm2d)
            first = ["bn.bias", "bn.weight", "bn.running_mean", "bn.running_var"] if normalized else ["conv.bias"]
            keys[index] = [f"model.{index}.{name}" for name in (*first, "conv.weight")]
    for scale, index in enumerate(model.sources[-1]):
        keys[index] = [f"model.{len(model.model) - 1}.m.{scale}.{name}" for name in ("bias", "weight")]
    state = model.state_dict()
    return [{key: state[key] for key in keys[index]} for index in sorted(keys)]


def _locate_cfg(weights: Path, cfg: str | None) -> Path:
    if cfg:
        if not is_cfg(cfg):
            raise InputError(f"{weights} holds Darknet weights, so --cfg must be their Darknet .cfg, not {cfg}")
        return Path(cfg).expanduser()
    beside = [weights.with_suffix(".cfg"), weights.with_name(_SAVED_AS.sub("", weights.name) + ".cfg")]
    if found := next((path for path in beside if path.is_file()), None):
        return found
    raise InputError(
        f"{weights} holds Darknet weights, which need their network. Give --cfg, or save it as {beside[1]}"
    )


def _class_names(weights: Path, cfg: Path, count: int, given: list[str] | None) -> list[str]:
    """Return the given names, unless their count is wrong or a .names file shows that their order is."""
    listed = _listed_names(weights, cfg, count)
    if given and len(given) == count:
        position = {name: index for index, name in enumerate(listed or [])}
        if all(position.get(name, index) == index for index, name in enumerate(given)):
            return given
    if not listed:
        log.warning(
            f"{weights} does not name its {count} classes, so they are numbered. Save the names, one a line, as "
            f"{cfg.with_suffix('.names')}, or give --data with {count} classes"
        )
    return listed or [str(index) for index in range(count)]


def _listed_names(weights: Path, cfg: Path, count: int) -> list[str] | None:
    """Read the .names file called as the weights or the .cfg, or else the only one beside them that fits."""
    for path in (weights.with_suffix(".names"), cfg.with_suffix(".names")):
        if path.is_file():
            if len(names := read_names_file(str(path))) != count:
                raise InputError(f"{path} has {len(names)} names, but {weights} has {count} classes")
            return names
    fitting = {}
    for path in sorted({*weights.parent.glob("[!.]*.names"), *cfg.parent.glob("[!.]*.names")}):
        try:
            if len(names := read_names_file(str(path))) == count:
                fitting[tuple(names)] = path
        except InputError as error:  # it may belong to another model
            log.warning(f"not using {error}")
    return list(next(iter(fitting))) if len(fitting) == 1 else None
