"""The modules that replace `Conv` and `MaxPool2d` for training on a CPU. Their state-dict keys are the same."""

import torch
from torch import Tensor, nn

from ..blocks import Conv
from .batch_norm import batch_norm_silu
from .pooling import max_pool
from .winograd import WinogradFunction, suits_winograd, winograd_is_faster

# Per batch. With fewer cells, transforming the kernels costs as much as the products save.
MIN_WINOGRAD_CELLS = 600


class CpuConv(Conv):
    """A `Conv` that trains with less time and memory on a CPU. In evaluation it is a plain `Conv`.

    Args:
        plain: The block to replace. Its convolution, BatchNorm and activation are shared, not copied.
        winograd_dtype: The precision in which to convolve by Winograd's algorithm, or None for torch's convolution.
    """

    def __init__(self, plain: Conv, winograd_dtype: torch.dtype | None = None) -> None:
        nn.Module.__init__(self)  # Conv's would create weights of its own
        self.conv = plain.conv
        self.bn = plain.bn
        self.act = plain.act
        self.training = plain.training
        self.winograd_dtype = winograd_dtype

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return super().forward(x)

        cells = x.numel() // x.shape[1]
        if self.winograd_dtype and cells >= MIN_WINOGRAD_CELLS:
            x = WinogradFunction.apply(x.to(self.winograd_dtype), self.conv.weight)
        else:
            x = self.conv(x)

        if type(self.bn) is nn.BatchNorm2d and self.bn.training and type(self.act) is nn.SiLU:
            return batch_norm_silu(x, self.bn)
        return self.act(self.bn(x))

    def extra_repr(self) -> str:
        return f"winograd_dtype={self.winograd_dtype}"


class CpuMaxPool2d(nn.MaxPool2d):
    """A `MaxPool2d` that keeps less for the backward pass."""

    def __init__(self, plain: nn.MaxPool2d) -> None:
        super().__init__(plain.kernel_size, plain.stride, plain.padding, plain.dilation, ceil_mode=plain.ceil_mode)
        self.training = plain.training

    def forward(self, input: Tensor) -> Tensor:
        return max_pool(input, self)


def use_cpu_layers(model: nn.Module, dtype: torch.dtype) -> None:
    """Replace the `Conv`s and max pools inside a channels_last model that trains under autocast to `dtype`.

    The parameters and buffers stay the same objects, so an optimizer that already holds them keeps working.
    """
    use_winograd = winograd_is_faster(torch.device("cpu"), dtype)
    for name, layer in list(model.named_modules()):
        if isinstance(layer, Conv):
            suitable = use_winograd and suits_winograd(layer.conv) and layer.conv.bias is None
            model.set_submodule(name, CpuConv(layer, dtype if suitable else None))
        elif type(layer) is nn.MaxPool2d:  # timm has a subclass that pads in its own way
            model.set_submodule(name, CpuMaxPool2d(layer))
