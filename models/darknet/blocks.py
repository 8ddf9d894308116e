"""The layers that a Darknet .cfg needs beyond those of model YAML."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..blocks import BATCH_NORM_MOMENTUM, Concat, Conv

DARKNET_BATCH_NORM_EPS = 1e-5


class DarknetConv(Conv):
    """A `Conv` with an activation of its own, and a bias in place of BatchNorm unless `normalize`."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int,
        stride: int,
        groups: int,
        normalize: bool,
        activation: nn.Module,
    ) -> None:
        super().__init__(inputs, outputs, kernel, stride, groups=groups)
        self.act = activation
        if normalize:
            self.bn = nn.BatchNorm2d(outputs, DARKNET_BATCH_NORM_EPS, BATCH_NORM_MOMENTUM)
        else:
            self.conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups)
            self.bn = nn.Identity()


class DarknetPool(nn.Module):
    """A max pool that divides the size by exactly its stride. An even window reaches further right and down.

    Darknet ignores what lies past the edge. With `zero_padded`, it counts as 0, as in the older ultralytics/yolov3.
    """

    def __init__(self, window: int, stride: int, zero_padded: bool = False) -> None:
        super().__init__()
        self.window = window
        self.stride = stride
        self.is_padded = window % 2 == 0 and stride == 1
        # A repeated edge never changes a maximum.
        self.padding_mode = "constant" if zero_padded else "replicate"
        self.pool = nn.MaxPool2d(window, stride, (window - 1) // 2)

    def forward(self, x: Tensor) -> Tensor:
        if self.is_padded:
            x = functional.pad(x, (0, 1, 0, 1), mode=self.padding_mode)
        return self.pool(x)


class GroupedConcat(Concat):
    """Cut the channels of each map into `groups` equal parts, and join only the parts numbered `group_id`."""

    def __init__(self, channels: list[int], groups: int, group_id: int) -> None:
        super().__init__()
        self.groups = groups
        self.group_id = group_id
        self.widths = [count // groups for count in channels]

    def forward(self, maps: list[Tensor]) -> Tensor:
        parts = []
        for x, width in zip(maps, self.widths, strict=True):
            start = self.group_id * width
            parts.append(x[:, start : start + width])  # OpenCV 4 cannot read ONNX's Split
        return torch.cat(parts, 1)


class Shortcut(nn.Module):
    """The sum of two maps. It has the first one's channels, and only those that both have are added."""

    def __init__(self, first_channels: int, second_channels: int, activation: nn.Module) -> None:
        super().__init__()
        self.missing_channels = first_channels - second_channels
        self.act = activation

    def forward(self, maps: list[Tensor]) -> Tensor:
        first, second = maps
        if self.missing_channels > 0:
            second = functional.pad(second, (0, 0, 0, 0, 0, self.missing_channels))
        elif self.missing_channels < 0:
            second = second[:, : self.missing_channels]
        return self.act(first + second)
