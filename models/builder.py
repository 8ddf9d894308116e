"""Build layers from a model's `[from, number, module, args]` rows. Modules come from a fixed list; nothing is run."""

import ast
import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from .blocks import C3, SPP, SPPF, Bottleneck, Concat, Conv, Upsample
from .darknet.blocks import DarknetConv, DarknetPool, Shortcut
from .head import Detect
from .spec import Spec, literal

MAX_CHANNELS = 16384
MAX_REPEATS = 256
MAX_PARAMETERS = 1_000_000_000
WIDENING = {"Conv": Conv, "Bottleneck": Bottleneck, "C3": C3, "SPP": SPP, "SPPF": SPPF, "DarknetConv": DarknetConv}
WEIGHTLESS = {
    "nn.Upsample": Upsample,
    "nn.MaxPool2d": nn.MaxPool2d,
    "nn.ZeroPad2d": nn.ZeroPad2d,
    "nn.Identity": nn.Identity,
    "nn.Dropout": nn.Dropout,
    "DarknetPool": DarknetPool,
}
JOINING = ("Concat", "Shortcut", "Detect")
ACTIVATIONS = ("SiLU", "LeakyReLU", "ReLU", "ReLU6", "Hardswish", "Mish", "GELU", "ELU", "Sigmoid", "Identity")


@dataclass(frozen=True)
class Output:
    """The shape of what a layer gives."""

    channels: int
    stride: float


def build_activation(text: str) -> nn.Module:
    """Build an activation from text such as `nn.LeakyReLU(0.1)`."""
    name, _, rest = str(text).strip().removeprefix("torch.").removeprefix("nn.").partition("(")
    try:
        call = ast.parse(f"f({rest or ')'}", mode="eval").body
        if name not in ACTIVATIONS or not isinstance(call, ast.Call):
            raise ValueError
        keywords: dict[Any, Any] = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
        activation = getattr(nn, name)(*map(ast.literal_eval, call.args), **keywords)
    except (ValueError, SyntaxError, TypeError):
        raise ValueError(f"activation {text!r} is not one of nn.{'(), nn.'.join(ACTIVATIONS)}()") from None
    if hasattr(activation, "inplace"):
        activation.inplace = True
    return activation


def build_layers(spec: Spec, channels: int) -> tuple[nn.Sequential, list[list[int]]]:
    """Return the layers, and for each the layers that it reads, where -1 is the image."""
    with torch.device("meta"):  # a dry run, before any memory is asked for
        layers, sources = _build_layers(spec, channels)
    if (count := sum(parameter.numel() for parameter in layers.parameters())) > MAX_PARAMETERS:
        raise ValueError(f"the model has {count:,} parameters, past the limit of {MAX_PARAMETERS:,}")
    return (layers, sources) if torch.empty(0).is_meta else _build_layers(spec, channels)


def _build_layers(spec: Spec, channels: int) -> tuple[nn.Sequential, list[list[int]]]:
    if not isinstance(spec["nc"], int) or spec["nc"] < 1:
        raise ValueError(f"nc must be a whole number, 1 or more, not {spec['nc']!r}")
    if not all(isinstance(spec[part], list) for part in ("backbone", "head")):
        raise ValueError("backbone and head are lists of [from, number, module, args] rows")
    outputs = {-1: Output(channels, 1)}
    layers, sources = nn.Sequential(), []
    for index, row in enumerate(spec["backbone"] + spec["head"]):
        try:
            if not isinstance(row, list | tuple) or len(row) != 4:
                raise ValueError("a row is [from, number, module, args]")
            origins = [i if i >= 0 else index + i for i in (row[0] if isinstance(row[0], list) else [row[0]])]
            if not origins or not all(origin in outputs for origin in origins):
                raise ValueError("it reads a layer that does not come before it")
            layer, outputs[index] = _build_layer(spec, row[1], row[2], row[3], [outputs[i] for i in origins])
        except (ValueError, TypeError, IndexError, ArithmeticError, RuntimeError) as error:
            raise ValueError(f"layer {index}, {row}: {error}") from error
        layers.append(layer)
        sources.append(origins)
    if [index for index, layer in enumerate(layers) if isinstance(layer, Detect)] != [len(layers) - 1]:
        raise ValueError("the last layer, and no other, must be Detect")
    if spec.get("activation"):
        for unit in layers.modules():
            if isinstance(unit, Conv):
                unit.act = build_activation(spec["activation"])
    return layers, sources


def _build_layer(spec: Spec, number: int, name: str, args: list[Any], inputs: list[Output]) -> tuple[nn.Module, Output]:
    args = [literal(arg) for arg in args]
    if name == "Detect":
        strides = [source.stride for source in inputs]
        widths = [source.channels for source in inputs]
        return Detect(spec["nc"], _anchors(spec, strides), widths, strides, bool(spec.get("darknet"))), inputs[0]
    if name == "Shortcut":
        if len(inputs) != 2 or inputs[0].stride != inputs[1].stride:
            raise ValueError("Shortcut adds two maps of one stride")
        return Shortcut(inputs[0].channels, inputs[1].channels, build_activation(args[0])), inputs[0]
    if name == "Concat":
        if len({source.stride for source in inputs}) > 1 or args not in ([], [1]):
            raise ValueError("Concat joins maps of one stride along dimension 1")
        return Concat(), Output(sum(source.channels for source in inputs), inputs[0].stride)
    if name not in WIDENING and name not in WEIGHTLESS:
        raise ValueError(f"unknown module; use one of {', '.join([*WIDENING, *WEIGHTLESS, *JOINING])}")
    if len(inputs) > 1:
        raise ValueError(f"{name} reads one layer")
    repeats = max(round(number * spec.get("depth_multiple", 1)), 1) if number > 1 else 1
    channels = inputs[0].channels
    if name in WIDENING:
        multiple = spec.get("channel_multiple") or (1 if spec.get("darknet") else 8)
        channels = math.ceil(args[0] * spec.get("width_multiple", 1) / multiple) * multiple
    if repeats > MAX_REPEATS or not 0 < channels <= MAX_CHANNELS:
        raise ValueError(f"a layer has 1 to {MAX_CHANNELS} channels and repeats at most {MAX_REPEATS} times")
    if name == "nn.ZeroPad2d" and len(args) == 4:  # early versions of yolov3-tiny.yaml lack the inner brackets
        args = [args]
    if name == "DarknetConv":
        args[-1] = build_activation(args[-1])
    if name == "C3":
        copies = [C3(inputs[0].channels, channels, repeats, *args[1:])]
    elif name in WIDENING:
        copies = [WIDENING[name](channels if n else inputs[0].channels, channels, *args[1:]) for n in range(repeats)]
    else:
        copies = [WEIGHTLESS[name](*args) for _ in range(repeats)]
    output = Output(channels, inputs[0].stride * math.prod(map(_stride, copies)))
    return (nn.Sequential(*copies) if len(copies) > 1 else copies[0]), output


def _stride(layer: Any) -> float:
    if isinstance(layer, nn.Upsample):
        return 1 / float(layer.scale_factor)  # type: ignore[arg-type]
    stride = getattr(getattr(layer, "conv", layer), "stride", 1)
    return stride[0] if isinstance(stride, tuple | list) else stride


def _anchors(spec: Spec, strides: list[float]) -> list[list[float]]:
    """Return the anchors in pixels. A count gives squares of 2 to 8 cells, to be fitted to the data later."""
    anchors = spec["anchors"]
    if isinstance(anchors, int | float) and 1 <= anchors <= 64:
        count = round(anchors)
        return [[stride * 2 * 4 ** ((side // 2 + 0.5) / count) for side in range(2 * count)] for stride in strides]
    lengths = {len(scale) for scale in anchors}
    if len(anchors) != len(strides) or len(lengths) != 1 or min(lengths) % 2 or min(map(min, anchors)) <= 0:
        raise ValueError(f"anchors must be {len(strides)} equally long lists of positive width, height pairs")
    if spec.get("darknet"):  # each [yolo] layer has chosen its own
        return anchors
    by_area = sorted(anchors, key=lambda scale: sum(w * h for w, h in zip(scale[::2], scale[1::2], strict=True)))
    finest_first = sorted(range(len(strides)), key=strides.__getitem__)
    return [by_area[finest_first.index(scale)] for scale in range(len(strides))]
