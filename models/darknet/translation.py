"""Translate a Darknet .cfg into a model's `[from, number, module, args]` rows, keeping Darknet's layer numbers.

`Detect` owns each [yolo] layer and the convolution before it, so their two rows only pass their input on.
"""

from collections.abc import Callable
from typing import NamedTuple

from ..shapes import MAX_CHANNELS
from ..spec import Spec
from .parser import Section, parse_sections
from .yolo_sections import Yolo, describe_heads, read_yolo

MAX_LAYERS = 2000
MAX_WINDOW = 63
MAX_UPSAMPLE = 32
MAX_SIDE = 16384
BOX_AND_OBJECTNESS = 5  # the outputs per anchor that come before the classes
PREVIOUS = -1
ACTIVATIONS = {
    "leaky": "nn.LeakyReLU(0.1)",
    "linear": "nn.Identity()",
    "relu": "nn.ReLU()",
    "relu6": "nn.ReLU6()",
    "swish": "nn.SiLU()",
    "mish": "nn.Mish()",
    "logistic": "nn.Sigmoid()",
}
# Keys of any layer that freeze it or slow it down in training, and the value with which they do nothing.
FREEZING_KEYS = {
    "stopbackward": 0,
    "learning_rate": 1,
    "onlyforward": 0,
    "dont_update": 0,
    "burnin_update": 0,
    "train_only_bn": 0,
}


class Cfg(NamedTuple):
    """What a .cfg says."""

    spec: Spec
    imgsz: int | None  # the longer side of the input, if it is stated


class _Layer(NamedTuple):
    sources: list[int]  # counted back if negative
    module: str
    args: list[object]

    def as_row(self) -> list[object]:
        if len(self.sources) == 1:
            return [self.sources[0], 1, self.module, self.args]
        return [self.sources, 1, self.module, self.args]


class _Convolution(NamedTuple):
    """The args of DarknetConv."""

    filters: int
    size: int
    stride: int
    groups: int
    normalize: bool
    activation: str


def translate_cfg(text: str, for_training: bool = False) -> Cfg:
    """Translate the text of a .cfg. `for_training` also refuses keys that only training would miss.

    Raises ValueError with the line at fault.
    """
    sections = parse_sections(text)
    if not sections or sections[0].kind not in ("net", "network"):
        raise ValueError("a Darknet .cfg starts with a [net] section")
    net, *sections = sections
    if len(sections) > MAX_LAYERS:
        raise ValueError(f"a network has at most {MAX_LAYERS:,} layers, not {len(sections):,}")

    layers: list[_Layer] = []
    heads: list[Yolo] = []
    for index, section in enumerate(sections):
        if for_training:
            _refuse_unfollowed_keys(section, index)
        if section.kind == "yolo":
            heads.append(_head(section, sections, index))
            layers[-1] = _identity(PREVIOUS)
            layers.append(_identity(PREVIOUS))
        elif section.kind in _LAYERS:
            layer = _LAYERS[section.kind](section)
            _check_sources(section, index, layer, heads)
            layers.append(layer)
        else:
            raise section.error(f"this layer is not supported, only {', '.join(_LAYERS)} and yolo")

    spec = _spec(layers, heads) | _input_settings(net)
    return Cfg(spec, max(spec.get("input_size", []), default=None))


def _refuse_unfollowed_keys(section: Section, index: int) -> None:
    if section.kind == "dropout":
        section.require("dropblock", 0)
    for key, neutral in FREEZING_KEYS.items():
        if section.numbers(key, str(neutral)) != [neutral]:
            raise section.error(
                f"training does not follow {key}. Remove it, and freeze layers with --freeze: "
                f"`--freeze {index + 1}` freezes this layer and all before it",
                key,
            )


def _check_sources(section: Section, index: int, layer: _Layer, heads: list[Yolo]) -> None:
    for source in layer.sources:
        if source < 0:
            source += index
        if index > 0 and not 0 <= source < index:
            raise section.error(f"layer {index} reads a layer that does not come before it")
        if any(source in (head.layer, head.layer + 1) for head in heads):
            raise section.error("the output of a [yolo] layer, or of the convolution before it, cannot be read")


def _spec(layers: list[_Layer], heads: list[Yolo]) -> Spec:
    spec, head_sources = describe_heads(heads)
    spec["darknet"] = True
    spec["backbone"] = [layer.as_row() for layer in layers]
    spec["head"] = [[head_sources, 1, "Detect", ["nc", "anchors"]]]
    return spec


def _input_settings(net: Section) -> Spec:
    """Return what [net] says of the images. Without `letter_box`, the weights file decides whether to stretch them."""
    settings: Spec = {"ch": net.integer("channels", 3, high=MAX_CHANNELS)}
    if not net.integer("flip", 1, low=0):
        settings["flip"] = False
    if "letter_box" in net.settings:
        settings["stretch"] = not net.integer("letter_box", low=0)
    width = net.integer("width", 0, low=0, high=MAX_SIDE)
    height = net.integer("height", 0, low=0, high=MAX_SIDE)
    if width or height:
        settings["input_size"] = [width or height, height or width]
    return settings


def _head(section: Section, sections: list[Section], index: int) -> Yolo:
    """Read a [yolo] layer, and check the convolution before it."""
    head = read_yolo(section, index)
    before = sections[index - 1]
    if index == 0 or _LAYERS.get(before.kind) is not _convolution:
        raise section.error("it must follow a [convolutional] layer")

    convolution = _read_convolution(before)
    filters = convolution.filters
    activation = "logistic" if head.new_coords else "linear"
    if convolution != _Convolution(filters, 1, 1, 1, normalize=False, activation=ACTIVATIONS[activation]):
        raise before.error(
            f"before [yolo] with new_coords={int(head.new_coords)}, it needs size=1, stride=1, "
            f"activation={activation} and no batch_normalize"
        )

    anchor_count = len(head.anchors) // 2
    needed = anchor_count * (BOX_AND_OBJECTNESS + head.classes)
    if filters != needed:
        reason = f"filters={filters}, but {anchor_count} anchors and classes={head.classes} need filters={needed}"
        raise before.error(reason, "filters")
    return head


def _activation(section: Section, default: str) -> str:
    name = section.text("activation", default)
    if name not in ACTIVATIONS:
        raise section.error(f"activation is one of {', '.join(ACTIVATIONS)}, not {name!r}", "activation")
    return ACTIVATIONS[name]


def _read_convolution(section: Section) -> _Convolution:
    keys = ("filters", "size", "stride", "pad", "padding", "groups", "batch_normalize", "activation", "dilation")
    section.allow_only((*keys, *FREEZING_KEYS))
    section.require("dilation", 1)
    size = section.integer("size", 1, high=MAX_WINDOW)
    padding = section.integer("padding", 0, low=0)
    if section.integer("pad", 0, low=0):
        padding = size // 2
    if padding != size // 2:
        raise section.error("a convolution needs pad=1, or boxes would not line up with the image")
    return _Convolution(
        filters=section.integer("filters"),
        size=size,
        stride=section.integer("stride", 1, high=MAX_WINDOW),
        groups=section.integer("groups", 1),
        normalize=bool(section.integer("batch_normalize", 0, low=0)),
        activation=_activation(section, "logistic"),
    )


def _identity(source: int) -> _Layer:
    return _Layer([source], "nn.Identity", [])


def _convolution(section: Section) -> _Layer:
    return _Layer([PREVIOUS], "DarknetConv", list(_read_convolution(section)))


def _maxpool(section: Section) -> _Layer:
    section.allow_only(("size", "stride", "padding", *FREEZING_KEYS))
    stride = section.integer("stride", 1, high=MAX_WINDOW)
    size = section.integer("size", stride, high=MAX_WINDOW)
    padding = section.integer("padding", size - 1, low=0, high=size)  # of both sides together
    if padding == size - 1:
        return _Layer([PREVIOUS], "DarknetPool", [size, stride])
    if padding % 2:
        raise section.error(f"padding is an even number, or {size - 1}, not {padding}", "padding")
    return _Layer([PREVIOUS], "nn.MaxPool2d", [size, stride, padding // 2])


def _upsample(section: Section) -> _Layer:
    section.allow_only(("stride", "scale", *FREEZING_KEYS))
    section.require("scale", 1)
    factor = section.integer("stride", 2, high=MAX_UPSAMPLE)
    return _Layer([PREVIOUS], "nn.Upsample", [None, factor, "nearest"])


def _route(section: Section) -> _Layer:
    section.allow_only(("layers", "groups", "group_id", *FREEZING_KEYS))
    sources = section.integers("layers")
    groups = section.integer("groups", 1)
    group_id = section.integer("group_id", 0, low=0, high=groups - 1)
    if groups > 1:
        return _Layer(sources, "GroupedConcat", [groups, group_id])
    if len(sources) == 1:
        return _identity(sources[0])
    return _Layer(sources, "Concat", [1])


def _shortcut(section: Section) -> _Layer:
    section.allow_only(("from", "activation", "alpha", "beta", *FREEZING_KEYS))
    section.require("alpha", 1)  # these two weigh the maps that are added
    section.require("beta", 1)
    source = section.integer("from", low=-MAX_LAYERS)
    return _Layer([PREVIOUS, source], "Shortcut", [_activation(section, "linear")])


def _dropout(section: Section) -> _Layer:
    probability, *more = section.numbers("probability", "0.5")
    if more or not 0 <= probability < 1:
        raise section.error("probability takes one number from 0 to below 1", "probability")
    return _Layer([PREVIOUS], "nn.Dropout", [probability])


_LAYERS: dict[str, Callable[[Section], _Layer]] = {
    "convolutional": _convolution,
    "conv": _convolution,
    "maxpool": _maxpool,
    "max": _maxpool,
    "upsample": _upsample,
    "route": _route,
    "shortcut": _shortcut,
    "dropout": _dropout,
}
