"""Translate a Darknet .cfg into a model's `[from, number, module, args]` rows, keeping Darknet's layer numbers.

`Detect` owns each [yolo] layer and the convolution before it, so their two rows only pass their input on.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..builder import MAX_CHANNELS
from ..spec import Spec
from .parser import Section, parse_sections

MAX_LAYERS = 2000
MAX_WINDOW = 63
ACTIVATIONS = {
    "leaky": "nn.LeakyReLU(0.1)",
    "linear": "nn.Identity()",
    "relu": "nn.ReLU()",
    "relu6": "nn.ReLU6()",
    "swish": "nn.SiLU()",
    "mish": "nn.Mish()",
    "logistic": "nn.Sigmoid()",
}
_TRAINING_KEYS = ("stopbackward", "learning_rate", "onlyforward", "dont_update", "burnin_update", "train_only_bn")

Row = list[Any]


@dataclass(frozen=True)
class _Head:
    layer: int  # of its convolution
    classes: int
    anchors: list[float]


def translate_cfg(text: str) -> tuple[Spec, int | None]:
    """Return the network of a .cfg's text and the longer side of its input, if stated. Raises ValueError."""
    net, *sections = parse_sections(text) or [Section("", 1)]
    if net.kind not in ("net", "network"):
        raise ValueError("a Darknet .cfg starts with a [net] section")
    if len(sections) > MAX_LAYERS:
        raise ValueError(f"a network has at most {MAX_LAYERS:,} layers, not {len(sections):,}")
    rows: list[Row] = []
    heads: list[_Head] = []
    for index, section in enumerate(sections):
        if section.kind == "yolo":
            heads.append(_head(section, sections[index - 1], index - 1))
            rows[-1:] = [[-1, 1, "nn.Identity", []] for _ in range(2)]
            continue
        if section.kind not in _LAYERS:
            raise section.error(f"this layer is not supported, only {', '.join(_LAYERS)} and yolo")
        sources, module, args = _LAYERS[section.kind](section)
        absolute = [source if source >= 0 else index + source for source in sources]
        if index and not all(0 <= source < index for source in absolute):
            raise section.error(f"layer {index} reads a layer that does not come before it")
        if any(source - head.layer in (0, 1) for source in absolute for head in heads):
            raise section.error("the output of a [yolo] layer, or of the convolution before it, cannot be read")
        rows.append([sources if len(sources) > 1 else sources[0], 1, module, args])
    size = max(net.integer(side, 0, low=0, high=16384) for side in ("width", "height"))
    return _with_heads(rows, heads) | {"ch": net.integer("channels", 3, high=MAX_CHANNELS)}, size or None


def _with_heads(rows: list[Row], heads: list[_Head]) -> Spec:
    if not heads:
        raise ValueError("it has no [yolo] layer, so it is not a YOLOv3 detector")
    for what, counts in (("classes", [h.classes for h in heads]), ("anchors", [len(h.anchors) // 2 for h in heads])):
        if len(set(counts)) > 1:
            raise ValueError(f"every [yolo] layer needs the same number of {what}, but they have {counts}")
    heads = sorted(heads, key=lambda head: sum(head.anchors))  # the loss weighs scales from the finest
    return {
        "darknet": True,
        "nc": heads[0].classes,
        "anchors": [head.anchors for head in heads],
        "backbone": rows,
        "head": [[[head.layer for head in heads], 1, "Detect", ["nc", "anchors"]]],
    }


def _head(section: Section, before: Section, layer: int) -> _Head:
    section.require("scale_x_y", 1)  # these two are YOLOv4's ways to decode boxes
    section.require("new_coords", 0)
    classes, sides = section.integer("classes"), section.numbers("anchors")
    if len(sides) % 2 or min(sides) <= 0:
        raise section.error("anchors takes pairs of positive width, height", "anchors")
    count = len(sides) // 2
    mask = section.integers("mask", ",".join(map(str, range(count))))
    if not all(0 <= anchor < count for anchor in mask):
        raise section.error(f"mask picks among the {count} anchors, numbered from 0", "mask")
    if layer < 0 or _LAYERS.get(before.kind) is not _convolution:
        raise section.error("it must follow a [convolutional] layer")
    filters, *form = _convolution(before)[2]
    if form != [1, 1, 1, False, ACTIVATIONS["linear"]]:
        raise before.error("before [yolo] it needs size=1, stride=1, activation=linear and no batch_normalize")
    if filters != (needed := len(mask) * (classes + 5)):
        raise before.error(
            f"filters={filters}, but {len(mask)} anchors and classes={classes} need filters={needed}", "filters"
        )
    return _Head(layer, classes, [side for anchor in mask for side in sides[2 * anchor : 2 * anchor + 2]])


def _activation(section: Section, default: str) -> str:
    name = section.text("activation", default)
    if name not in ACTIVATIONS:
        raise section.error(f"activation is one of {', '.join(ACTIVATIONS)}, not {name!r}", "activation")
    return ACTIVATIONS[name]


def _convolution(section: Section) -> Row:
    keys = ("filters", "size", "stride", "pad", "padding", "groups", "batch_normalize", "activation", "dilation")
    section.allow_only(keys + _TRAINING_KEYS)
    section.require("dilation", 1)
    size = section.integer("size", 1, high=MAX_WINDOW)
    padding = size // 2 if section.integer("pad", 0, low=0) else section.integer("padding", 0, low=0)
    if 2 * padding + 1 != size:
        raise section.error("a convolution needs an odd size and pad=1, or boxes would not line up with the image")
    shape = [section.integer("filters"), size, section.integer("stride", 1), section.integer("groups", 1)]
    normalize = bool(section.integer("batch_normalize", 0, low=0))
    return [[-1], "DarknetConv", [*shape, normalize, _activation(section, "logistic")]]


def _maxpool(section: Section) -> Row:
    section.allow_only(("size", "stride", "padding", *_TRAINING_KEYS))
    stride = section.integer("stride", 1, high=MAX_WINDOW)
    size = section.integer("size", stride, high=MAX_WINDOW)
    section.require("padding", size - 1)
    return [[-1], "DarknetPool", [size, stride]]


def _upsample(section: Section) -> Row:
    section.allow_only(("stride", "scale", *_TRAINING_KEYS))
    section.require("scale", 1)
    return [[-1], "nn.Upsample", [None, section.integer("stride", 2, high=32), "nearest"]]


def _route(section: Section) -> Row:
    section.require("groups", 1)
    section.allow_only(("layers", "groups", *_TRAINING_KEYS))
    sources = section.integers("layers")
    return [sources, "Concat", [1]] if len(sources) > 1 else [sources, "nn.Identity", []]


def _shortcut(section: Section) -> Row:
    section.allow_only(("from", "activation", *_TRAINING_KEYS))
    return [[-1, section.integer("from", low=-MAX_LAYERS)], "Shortcut", [_activation(section, "linear")]]


def _dropout(section: Section) -> Row:
    probability, *more = section.numbers("probability", "0.5")
    if more or not 0 <= probability < 1:
        raise section.error("probability takes one number from 0 to below 1", "probability")
    return [[-1], "nn.Dropout", [probability]]


_LAYERS: dict[str, Callable[[Section], Row]] = {
    "convolutional": _convolution,
    "conv": _convolution,
    "maxpool": _maxpool,
    "max": _maxpool,
    "upsample": _upsample,
    "route": _route,
    "shortcut": _shortcut,
    "dropout": _dropout,
}
