"""Checkpoints of the older ultralytics/yolov3, up to 2020, which built its networks from Darknet's .cfg files.

They hold a state dict and no network. Its tensors are put in Darknet's order, and then read as Darknet's weights are.
That code's last version differed from Darknet in two ways, which are reproduced here.
"""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ...models.darknet.blocks import DARKNET_BATCH_NORM_EPS
from ...models.spec import Spec
from ...utils.errors import InputError
from .ultralytics import load_inert

BATCH_NORM_EPS = 1e-4
_KEY = re.compile(r"module_list\.(?P<layer>\d{1,9})\.(?P<name>(Conv2d|BatchNorm2d)\.\w+)$")
_DARKNET_ORDER = (
    "Conv2d.bias",
    "BatchNorm2d.bias",
    "BatchNorm2d.weight",
    "BatchNorm2d.running_mean",
    "BatchNorm2d.running_var",
    "Conv2d.weight",
)
# The best score is a NumPy value.
_NUMPY_CLASSES = (
    "numpy.dtype",
    "numpy.ndarray",
    "numpy.core.multiarray._reconstruct",
    "numpy.core.multiarray.scalar",
    "numpy._core.multiarray._reconstruct",
    "numpy._core.multiarray.scalar",
)


def read_values(path: Path) -> np.ndarray:
    """Return the float32 values that a Darknet weights file of the same model would hold."""
    layers = _tensors_by_layer(path)
    pieces = []
    for _, tensors in sorted(layers.items()):
        if "BatchNorm2d.running_var" in tensors:  # only the sum of the variance and eps matters
            tensors["BatchNorm2d.running_var"] += BATCH_NORM_EPS - DARKNET_BATCH_NORM_EPS
        pieces += [tensors[name].flatten() for name in _DARKNET_ORDER if name in tensors]
    return torch.cat(pieces).numpy()


def _tensors_by_layer(path: Path) -> dict[int, dict[str, Tensor]]:
    state = load_inert(path, _NUMPY_CLASSES, mmap=False)
    if isinstance(state, dict):
        state = state.get("model", state)
    if not isinstance(state, dict):
        state = {}

    layers: dict[int, dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in state.items():
        match = _KEY.search(str(key))
        if match and match["name"] in _DARKNET_ORDER and isinstance(tensor, Tensor):
            layers[int(match["layer"])][match["name"]] = tensor.detach().float()
    if not layers:
        raise InputError(
            f"{path} is from an early version of the .cfg-based ultralytics/yolov3, whose layers have other names. "
            "With the code that trained it, save it as Darknet weights, which are read here with their .cfg"
        )
    return layers


def pad_pools_with_zeros(spec: Spec) -> None:
    """Change a .cfg's network as that code did: a 2x2 max pool of stride 1, as in yolov3-tiny, pads with zeros."""
    for _, _, module, args in spec["backbone"]:
        if module == "DarknetPool" and args == [2, 1]:
            args.append(True)
