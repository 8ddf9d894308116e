"""A convolution as Darknet holds it: the keys of its [convolutional] section, and its values in the file's order."""

from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from ..activations import build_activation
from ..blocks import Conv
from .blocks import DARKNET_BATCH_NORM_EPS
from .translation import ACTIVATIONS


class Convolution(NamedTuple):
    keys: dict[str, object]
    values: list[Tensor]

    @property
    def filters(self) -> int:
        return len(self.values[-1])


def activation_name(activation: nn.Module) -> str:
    """Return Darknet's name for an activation. Raises ValueError if there is none."""
    slope = getattr(activation, "negative_slope", None)
    for name, text in ACTIVATIONS.items():
        known = build_activation(text)
        if type(known) is type(activation) and getattr(known, "negative_slope", None) == slope:
            return name
    shown = f"nn.{type(activation).__name__}({slope or ''})"
    raise ValueError(f"its activation is {shown}, and not one of {', '.join(ACTIVATIONS.values())}")


def convolution_of(block: Conv, keep_values: bool) -> Convolution:
    """Translate a block. Raises ValueError. With `keep_values`, its BatchNorm already is Darknet's."""
    conv = cast(nn.Conv2d, block.conv)
    weight = _centred_kernel(conv)
    keys: dict[str, object] = {}
    if isinstance(block.bn, nn.BatchNorm2d):
        keys["batch_normalize"] = 1
        values = _normalized_values(weight, block.bn, keep_values)
    else:
        values = [cast(Tensor, conv.bias), weight]

    stride, _ = conv.stride
    keys |= {"filters": conv.out_channels, "size": weight.shape[-1], "stride": stride, "pad": 1}
    if conv.groups > 1:
        keys["groups"] = conv.groups
    keys["activation"] = activation_name(block.act)
    return Convolution(keys, values)


def zero_padding(channels: int) -> Convolution:
    """Return a convolution that only adds a column of zeros at the right, and a row at the bottom.

    Darknet has no layer for that, and its pools ignore what lies past the edge.
    """
    weight = torch.zeros(channels, 1, 2, 2)
    weight[:, :, 1, 1] = 1
    keys = {"filters": channels, "size": 2, "stride": 1, "pad": 1, "groups": channels, "activation": "linear"}
    return Convolution(keys, [torch.zeros(channels), weight])


def _normalized_values(weight: Tensor, norm: nn.BatchNorm2d, keep_values: bool) -> list[Tensor]:
    """Return the bias, scale, mean, variance and weight.

    The programs that read Darknet's files each add another epsilon to the variance, from 0 to 1e-5. So a filter of low
    variance is multiplied until its variance is 1. BatchNorm undoes that, and the epsilon no longer matters.
    """
    mean = cast(Tensor, norm.running_mean)
    variance = cast(Tensor, norm.running_var)
    if not keep_values:
        variance = variance + norm.eps
        gain = variance.rsqrt().clamp(min=1)
        weight = weight * gain.view(-1, 1, 1, 1)
        mean = mean * gain
        variance = variance * gain.square() - DARKNET_BATCH_NORM_EPS
    return [norm.bias, norm.weight, mean, variance, weight]


def _centred_kernel(conv: nn.Conv2d) -> Tensor:
    """Return a square kernel that gives the same result with `pad=1`, which pads by half of its size.

    A kernel that is oblong, dilated or off its centre is set among zeros, as YOLOv5's first is: its 6x6 becomes 7x7.
    """
    height, width = conv.kernel_size
    if height == width and conv.dilation == (1, 1) and conv.padding == (height // 2, width // 2):
        return conv.weight

    stride, _ = conv.stride
    taps_per_axis = []  # in pixels from the centre
    for size, dilation, padding in zip(conv.kernel_size, conv.dilation, map(int, conv.padding), strict=True):
        reach = dilation * (size - 1) + 1
        if not 0 < reach - 2 * padding <= stride:
            raise ValueError("a convolution's padding must keep the size of the map, or divide it by the stride")
        taps_per_axis.append(torch.arange(size) * dilation - padding)
    rows, columns = taps_per_axis
    radius = int(torch.cat(taps_per_axis).abs().max())
    side = 2 * radius + 1
    kernel = conv.weight.new_zeros(*conv.weight.shape[:2], side, side)
    kernel[:, :, rows[:, None] + radius, columns + radius] = conv.weight
    return kernel
