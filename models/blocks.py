"""The layers that model YAML can name. Attribute names are the state-dict keys of ultralytics/yolov3."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from .grey import RGB_CHANNELS

BATCH_NORM_EPS = 1e-3
BATCH_NORM_MOMENTUM = 0.03
SPPF_POOLS = 3


class Conv(nn.Module):
    """A convolution without bias, BatchNorm and an activation. `padding` defaults to half of the kernel."""

    has_own_activation = False  # if so, the model's `activation` does not replace it

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int | tuple[int, int] = 1,
        stride: int = 1,
        padding: int | tuple[int, int] | None = None,
        groups: int = 1,
        dilation: int | tuple[int, int] = 1,
    ) -> None:
        super().__init__()
        if padding is None:
            height, width = (kernel, kernel) if isinstance(kernel, int) else kernel
            padding = (height // 2, width // 2)
        self.conv: nn.Module = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, groups, bias=False)
        self.bn: nn.Module = nn.BatchNorm2d(outputs, BATCH_NORM_EPS, BATCH_NORM_MOMENTUM)
        self.act: nn.Module = nn.SiLU()  # in place, training would first copy its input

    def set_own_activation(self, activation: nn.Module) -> None:
        self.act = activation
        self.has_own_activation = True

    def forward(self, x: Tensor) -> Tensor:
        return self.act(self.bn(self.conv(x)))

    def fuse(self) -> None:
        """Fold BatchNorm into the convolution, for inference."""
        conv = self.conv
        bn = self.bn
        if isinstance(conv, nn.Conv2d) and isinstance(bn, nn.BatchNorm2d | nn.SyncBatchNorm):
            assert bn.running_mean is not None and bn.running_var is not None
            conv.weight, conv.bias = fuse_conv_bn_weights(
                conv.weight,
                conv.bias,
                bn.running_mean,
                bn.running_var,
                bn.eps,
                bn.weight,
                bn.bias,
            )
            self.bn = nn.Identity()
        if isinstance(self.act, nn.SiLU):
            self.act.inplace = True


class Normalize(nn.Module):
    """Turns RGB in 0..1 into what an ImageNet backbone was trained on. Checkpoints hold its statistics."""

    IMAGENET_MEAN = (0.485, 0.456, 0.406)
    IMAGENET_STD = (0.229, 0.224, 0.225)

    mean: Tensor
    std: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.set_statistics(self.IMAGENET_MEAN, self.IMAGENET_STD)

    def set_statistics(self, mean: Sequence[float], std: Sequence[float]) -> None:
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float32).view(1, -1, 1, 1))
        self.register_buffer("std", torch.tensor(std, dtype=torch.float32).view(1, -1, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std


class NormalizingConv2d(nn.Conv2d):
    """A convolution of the normalised image. Folding that into the weights would change what the padding means."""

    def __init__(self, outputs: int, kernel: int, stride: int) -> None:
        super().__init__(RGB_CHANNELS, outputs, kernel, stride, kernel // 2, bias=False)
        self.normalize = Normalize()

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(self.normalize(input))


class Bottleneck(nn.Module):
    """A 1x1 `Conv` to fewer channels and a 3x3 `Conv` back. With `shortcut`, an input of equal width is added."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        shortcut: bool = True,
        groups: int = 1,
        expansion: float = 0.5,
    ) -> None:
        super().__init__()
        hidden = int(outputs * expansion)
        self.cv1 = Conv(inputs, hidden)
        self.cv2 = Conv(hidden, outputs, 3, groups=groups)
        self.add = shortcut and inputs == outputs

    def forward(self, x: Tensor) -> Tensor:
        y = self.cv2(self.cv1(x))
        if self.add:
            return x + y
        return y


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
        bottlenecks = [Bottleneck(hidden, hidden, shortcut, groups, expansion=1.0) for _ in range(repeats)]
        self.m = nn.Sequential(*bottlenecks)

    def forward(self, x: Tensor) -> Tensor:
        deep = self.m(self.cv1(x))
        bypass = self.cv2(x)
        return self.cv3(torch.cat([deep, bypass], 1))


class SPP(nn.Module):
    """Spatial pyramid pooling: the input beside its max pools of several windows."""

    def __init__(self, inputs: int, outputs: int, windows: Sequence[int] = (5, 9, 13)) -> None:
        super().__init__()
        hidden = inputs // 2
        self.cv1 = Conv(inputs, hidden)
        self.cv2 = Conv(hidden * (len(windows) + 1), outputs)
        self.m = nn.ModuleList(nn.MaxPool2d(window, stride=1, padding=window // 2) for window in windows)

    def forward(self, x: Tensor) -> Tensor:
        x = self.cv1(x)
        pooled = [pool(x) for pool in self.m]
        return self.cv2(torch.cat([x, *pooled], 1))


class SPPF(nn.Module):
    """SPP made by applying one small pool three times."""

    def __init__(self, inputs: int, outputs: int, window: int = 5) -> None:
        super().__init__()
        hidden = inputs // 2
        self.cv1 = Conv(inputs, hidden)
        self.cv2 = Conv(hidden * (SPPF_POOLS + 1), outputs)
        self.m = nn.MaxPool2d(window, stride=1, padding=window // 2)

    def forward(self, x: Tensor) -> Tensor:
        levels = [self.cv1(x)]
        for _ in range(SPPF_POOLS):
            levels.append(self.m(levels[-1]))
        return self.cv2(torch.cat(levels, 1))


class Upsample(nn.Upsample):
    """CUDA's autocast would run this in fp32, and with it the concatenation that follows."""

    def forward(self, input: Tensor) -> Tensor:
        if not input.is_cuda:
            return super().forward(input)
        with torch.autocast("cuda", enabled=False):
            return super().forward(input)


class Concat(nn.Module):
    """Join feature maps along their channels."""

    def forward(self, maps: list[Tensor]) -> Tensor:
        return torch.cat(maps, 1)
