"""The [yolo] sections of a .cfg, which together describe the head."""

from typing import NamedTuple

from ..spec import Spec
from .parser import Section

DEFAULT_DIOU_BETA = 0.6


class Yolo(NamedTuple):
    layer: int  # the number of its convolution, which the [yolo] layer follows
    classes: int
    anchors: list[float]  # width, height, width, height, ... in pixels
    first_mask: int
    scale_x_y: float
    new_coords: bool
    diou_beta: float | None


def read_yolo(section: Section, index: int) -> Yolo:
    """Read the section of the layer with this number. Raises ValueError with the line at fault."""
    if "from" in section.settings:
        raise section.error("from, which mixes the outputs of several layers, is not supported", "from")
    return Yolo(
        layer=index - 1,
        classes=section.integer("classes"),
        anchors=_masked_anchors(section),
        first_mask=min(section.integers("mask", "0")),
        scale_x_y=_positive(section, "scale_x_y", 1),
        new_coords=bool(section.integer("new_coords", 0, low=0, high=1)),
        diou_beta=_diou_beta(section),
    )


def describe_heads(heads: list[Yolo]) -> tuple[Spec, list[int]]:
    """Return the keys of a model's description that these layers settle, and the layers that `Detect` reads."""
    if not heads:
        raise ValueError("it has no [yolo] layer, so it is not a YOLOv3 detector")
    shared = {
        "number of classes": [head.classes for head in heads],
        "number of anchors": [len(head.anchors) // 2 for head in heads],
        "new_coords": [int(head.new_coords) for head in heads],
    }
    for what, values in shared.items():
        if len(set(values)) > 1:
            raise ValueError(f"every [yolo] layer needs the same {what}, but they have {values}")

    last = heads[-1]  # Darknet suppresses all boxes as this one says
    scales = sorted(heads, key=lambda head: (head.first_mask, sum(head.anchors)))
    spec: Spec = {"nc": last.classes, "anchors": [head.anchors for head in scales]}
    if last.new_coords:
        spec["new_coords"] = True
    if last.new_coords or any(head.scale_x_y != 1 for head in heads):
        spec["scale_x_y"] = [head.scale_x_y for head in scales]
    if last.diou_beta is not None:
        spec["diou_beta"] = last.diou_beta
    return spec, [head.layer for head in scales]


def _diou_beta(section: Section) -> float | None:
    """Return the exponent of DIoU suppression, or None for plain IoU. `greedynms` is DIoU too, with a fixed one."""
    kind = section.text("nms_kind", "default")
    if kind == "default":
        return None
    if kind == "greedynms":
        return DEFAULT_DIOU_BETA
    if kind == "diounms":
        return _positive(section, "beta_nms", DEFAULT_DIOU_BETA)
    raise section.error(f"nms_kind is default, greedynms or diounms, not {kind!r}", "nms_kind")


def _positive(section: Section, key: str, default: float) -> float:
    value, *more = section.numbers(key, str(default))
    if more or value <= 0:
        raise section.error(f"{key} takes one number above 0", key)
    return value


def _masked_anchors(section: Section) -> list[float]:
    """Return the widths and heights of the anchors that a [yolo] layer's mask picks."""
    sides = section.numbers("anchors")
    if len(sides) % 2 or min(sides) <= 0:
        raise section.error("anchors takes pairs of positive width, height", "anchors")
    pairs = list(zip(sides[0::2], sides[1::2], strict=True))
    if "mask" not in section.settings:
        return sides

    picked: list[float] = []
    for anchor in section.integers("mask"):
        if not 0 <= anchor < len(pairs):
            raise section.error(f"mask picks among the {len(pairs)} anchors, numbered from 0", "mask")
        picked += pairs[anchor]
    return picked
