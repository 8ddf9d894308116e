"""3x3 convolution by Winograd's F(2x2, 3x3), for inference on a CPU: 16 multiplications a tile in place of 36.

See Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", 2015. Each 4x4 input tile and each kernel are
transformed, so that the convolution becomes 16 matrix products, whose results transform into a 2x2 output tile.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

MIN_CHANNELS = 128  # with fewer, the transforms cost what the products save
TILES_AT_ONCE = 2048  # the transformed maps are four times the size, so a batch is done in parts
_KERNEL_TRANSFORM = ((1, 0, 0), (0.5, 0.5, 0.5), (0.5, -0.5, 0.5), (0, 0, 1))
_OUTPUT_TRANSFORM = ((1, 1, 1, 0), (0, 1, -1, -1))
_IN_EVERY_OUTPUT = 5  # the product at (1, 1) enters all four outputs once, so the bias is added to it


def suits_winograd(conv: nn.Module) -> bool:
    return (
        isinstance(conv, nn.Conv2d)
        and (conv.kernel_size, conv.stride, conv.padding, conv.dilation) == ((3, 3), (1, 1), (1, 1), (1, 1))
        and conv.groups == 1
        and min(conv.in_channels, conv.out_channels) >= MIN_CHANNELS
    )


def _along_both_axes(transform: Sequence[Sequence[float]]) -> Tensor:
    matrix = torch.tensor(transform, dtype=torch.float32, device="cpu")
    return torch.kron(matrix, matrix)


def _transform_axis(tiles: Tensor, axis: int, out: Sequence[Tensor]) -> None:
    """Write the input transform of every four neighbours along an axis, two apart, into the four tensors of `out`."""
    first, second, third, fourth = tiles.unfold(axis, 4, 2).unbind(-1)
    torch.sub(first, third, out=out[0])
    torch.add(second, third, out=out[1])
    torch.sub(third, second, out=out[2])
    torch.sub(second, fourth, out=out[3])


class WinogradConv(nn.Module):
    """Stands in for a convolution that `suits_winograd`, computing in `dtype`. It has no gradient."""

    kernels: Tensor  # (16, inputs, outputs)
    bias: Tensor | None
    output_transform: Tensor

    def __init__(self, conv: nn.Conv2d, dtype: torch.dtype) -> None:
        super().__init__()
        transform = _along_both_axes(_KERNEL_TRANSFORM)
        kernels = torch.empty(16, conv.out_channels, conv.in_channels, dtype=dtype)
        # A few outputs at a time stay in the cache between the product and the change of type.
        for weights, out in zip(conv.weight.detach().split(32), kernels.split(32, 1), strict=True):
            out.copy_((transform @ weights.reshape(-1, 9).T).view_as(out))
        self.register_buffer("kernels", kernels.mT)
        self.register_buffer("bias", None if conv.bias is None else conv.bias.detach().to(dtype))
        self.register_buffer("output_transform", _along_both_axes(_OUTPUT_TRANSFORM).to(dtype))

    def forward(self, x: Tensor) -> Tensor:
        """Map (batch, inputs, height, width) to channels_last (batch, outputs, height, width)."""
        height, width = x.shape[2:]
        parts = x.permute(0, 2, 3, 1).split(max(4 * TILES_AT_ONCE // (height * width), 1))
        outputs = [self._convolve(part) for part in parts]
        return (outputs[0] if len(outputs) == 1 else torch.cat(outputs)).permute(0, 3, 1, 2)

    def _convolve(self, x: Tensor) -> Tensor:
        """Both the input and the output are (batch, height, width, channels)."""
        batch, height, width, channels = x.shape
        rows, columns = (height + 1) // 2, (width + 1) // 2
        padded = functional.pad(x, (0, 0, 1, 1 + width % 2, 1, 1 + height % 2))
        strips = x.new_empty(4, batch, rows, 2 * columns + 2, channels)
        _transform_axis(padded, 1, strips.unbind(0))
        tiles = x.new_empty(4, 4, batch, rows, columns, channels)
        _transform_axis(strips, 3, tiles.unbind(1))
        products = torch.bmm(tiles.view(16, -1, channels), self.kernels)
        if self.bias is not None:
            products[_IN_EVERY_OUTPUT] += self.bias
        outputs = (self.output_transform @ products.view(16, -1)).view(2, 2, batch, rows, columns, -1)
        whole_tiles = outputs.permute(2, 3, 0, 4, 1, 5).reshape(batch, 2 * rows, 2 * columns, -1)
        return whole_tiles[:, :height, :width].contiguous()
