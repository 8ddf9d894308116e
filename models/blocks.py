"""The layers that model YAML can name. Attribute names are the state-dict keys of ultralytics/yolov3."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights


class Conv(nn.Module):
    """A unit: convolution without bias, BatchNorm, activation."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        stride: int = 1,
        padding: int | None = None,
        groups: int = 1,
    ) -> None:
        super().__init__()
        padding = kernel // 2 if padding is None else padding
        self.conv: nn.Module = nn.Conv2d(inputs, outputs, kernel, stride, padding, groups=groups, bias=False)
        self.bn: nn.Module = nn.BatchNorm2d(outputs, eps=1e-3, momentum=0.03)
        self.act: nn.Module = nn.SiLU()  # in place, training would first copy its input

    def forward(self, x: Tensor) -> Tensor:
        return self.act(self.bn(self.conv(x)))

    def fuse(self) -> None:
        """Fold BatchNorm into the convolution, for inference."""
        conv: Any = self.conv
        bn: Any = self.bn
        if isinstance(bn, nn.BatchNorm2d | nn.SyncBatchNorm):
            statistics: Any = bn.running_mean, bn.running_var, bn.eps, bn.weight, bn.bias
            conv.weight, conv.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *statistics)
            self.bn = nn.Identity()
        if isinstance(self.act, nn.SiLU):
            self.act.inplace = True


class Bottleneck(nn.Module):
    """A 1x1 unit to fewer channels and a 3x3 unit back, with the input added if `shortcut` and the widths agree."""

    def __init__(self, inputs: int, outputs: int, shortcut: bool = True, groups: int = 1, expansion: float = 0.5):
        super().__init__()
        hidden = int(outputs * expansion)
        self.cv1 = Conv(inputs, hidden)
        self.cv2 = Conv(hidden, outputs, 3, groups=groups)
        self.add = shortcut and inputs == outputs

    def forward(self, x: Tensor) -> Tensor:
        y = self.cv2(self.cv1(x))
        return x + y if self.add else y


class C3(nn.Module):
    """Bottlenecks on half the channels, joined with a bypass on the other half."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        repeats: int = 1,
        shortcut: bool = True,
        groups: int = 1,
        expansion: float = 0.5,
    ) -> None:
        super().__init__()
        hidden = int(outputs * expansion)
        self.cv1 = Conv(inputs, hidden)
        self.cv2 = Conv(inputs, hidden)
        self.cv3 = Conv(2 * hidden, outputs)
        self.m = nn.Sequential(*(Bottleneck(hidden, hidden, shortcut, groups, 1.0) for _ in range(repeats)))

    def forward(self, x: Tensor) -> Tensor:
        return self.cv3(torch.cat([self.m(self.cv1(x)), self.cv2(x)], 1))


class SPP(nn.Module):
    """Spatial pyramid pooling: the input beside its max pools of several windows."""

    def __init__(self, inputs: int, outputs: int, windows: Sequence[int] = (5, 9, 13)) -> None:
        super().__init__()
        self.cv1 = Conv(inputs, inputs // 2)
        self.cv2 = Conv(inputs // 2 * (len(windows) + 1), outputs)
        self.m = nn.ModuleList(nn.MaxPool2d(window, 1, window // 2) for window in windows)

    def forward(self, x: Tensor) -> Tensor:
        x = self.cv1(x)
        return self.cv2(torch.cat([x, *(pool(x) for pool in self.m)], 1))


class SPPF(nn.Module):
    """SPP made by applying one small pool three times."""

    def __init__(self, inputs: int, outputs: int, window: int = 5) -> None:
        super().__init__()
        self.cv1 = Conv(inputs, inputs // 2)
        self.cv2 = Conv(inputs // 2 * 4, outputs)
        self.m = nn.MaxPool2d(window, 1, window // 2)

    def forward(self, x: Tensor) -> Tensor:
        levels = [self.cv1(x)]
        for _ in range(3):
            levels.append(self.m(levels[-1]))
        return self.cv2(torch.cat(levels, 1))


class Upsample(nn.Upsample):
    """CUDA's autocast would run this in fp32, and with it the concatenation that follows."""

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast("cuda", enabled=False) if input.is_cuda else nullcontext():
            return super().forward(input)


class Concat(nn.Module):
    """Join feature maps along their channels."""

    def forward(self, maps: list[Tensor]) -> Tensor:
        return torch.cat(maps, 1)
