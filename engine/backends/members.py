"""Opening the networks of a `DetectMultiBackend`, and checking that they can form an ensemble."""

from collections.abc import Sequence
from pathlib import Path

import torch

from ...data.layout.class_names import numbered_names
from ...utils.class_lookup import class_positions
from ...utils.errors import InputError
from ..devices import select_dtype
from ..weights.checkpoint import Weights
from ..weights.locate import names_in, read_for_inference
from .base import Network
from .formats import format_of, open_export
from .pytorch import TorchNetwork


def open_network(
    source: Path | Weights, device: torch.device, amp: str, fuse: bool, cfg: str | None, data: str | Path | None
) -> Network:
    """Load weights or an export. `cfg` and `data` are for Darknet weights."""
    if isinstance(source, Weights):
        return TorchNetwork(source, device, select_dtype(amp, device), copy=True, fuse=fuse)
    if record := format_of(source):
        return open_export(record, source, device, amp)
    dtype = select_dtype(amp, device)
    return TorchNetwork(read_for_inference(source, cfg, data), device, dtype, copy=False, fuse=fuse)


def name_classes(network: Network, source: object, data: str | Path | None) -> None:
    """Give an export that has no class names those of `data`, or else numbers."""
    names = names_in(data) if data else numbered_names(network.class_count)
    if len(names) != network.class_count:
        raise InputError(f"{source} has {network.class_count} unnamed classes, but {data} names {len(names)}")
    network.metadata.names = names


def check_agreement(members: Sequence[Network]) -> None:
    """Boxes can be pooled only if each class index means the same to every member."""
    names = members[0].metadata.names
    for number, member in enumerate(members[1:], 2):
        others = member.metadata.names
        if len(others) != len(names):
            raise InputError(
                f"an ensemble shares its classes, but model 1 has {len(names)} and model {number} has {len(others)}"
            )
        for index, position in enumerate(class_positions(others, names)):
            if position != index:
                raise InputError(
                    "an ensemble shares its classes and their order, but "
                    f"model 1 has {names[index]!r} where model {number} has {others[index]!r}"
                )
    fixed_sizes = {member.metadata.input_size for member in members if member.metadata.input_size}
    if len(fixed_sizes) > 1:
        raise InputError("the exports of an ensemble need the same input size")
