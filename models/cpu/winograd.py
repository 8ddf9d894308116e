"""3x3 convolution by Winograd's F(2x2, 3x3), for a CPU: 16 multiplications a tile in place of 36.

See Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", 2015. Each 4x4 input tile and each kernel are
transformed, so that the convolution becomes 16 matrix products, whose results transform into a 2x2 output tile. All of
that is linear, so the gradients come from the same transforms, transposed.

Images are (batch, channels, height, width) here, and maps (batch, height, width, channels).
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

MIN_CHANNELS = 128  # with fewer, the transforms cost what the products save
MAX_THREADS = 8
TILES_AT_ONCE = 2048  # the transformed maps are four times the size, so a batch is done in parts
_KERNEL_TRANSFORM = ((1, 0, 0), (0.5, 0.5, 0.5), (0.5, -0.5, 0.5), (0, 0, 1))
_OUTPUT_TRANSFORM = ((1, 1, 1, 0), (0, 1, -1, -1))
_IN_EVERY_OUTPUT = 5  # the product at (1, 1) enters all four outputs once, so the bias is added to it


def winograd_is_faster(device: torch.device, dtype: torch.dtype) -> bool:
    """It trades multiplications for memory traffic, which is the scarcer of the two with AMX or many cores."""
    if device.type != "cpu" or not torch.backends.mkl.is_available() or torch.get_num_threads() > MAX_THREADS:
        return False
    if dtype == torch.bfloat16:
        return torch.cpu._is_avx512_bf16_supported() and not torch.cpu._is_amx_tile_supported()
    return dtype == torch.float32


def suits_winograd(conv: nn.Module) -> bool:
    return (
        isinstance(conv, nn.Conv2d)
        and (conv.kernel_size, conv.stride, conv.padding, conv.dilation) == ((3, 3), (1, 1), (1, 1), (1, 1))
        and conv.groups == 1
        and min(conv.in_channels, conv.out_channels) >= MIN_CHANNELS
    )


@cache
def _along_both_axes(transform: tuple[tuple[float, ...], ...], dtype: torch.dtype) -> Tensor:
    matrix = torch.tensor(transform, dtype=dtype, device="cpu")
    return torch.kron(matrix, matrix)


def _in_parts(x: Tensor) -> tuple[Tensor, ...]:
    return x.split(max(4 * TILES_AT_ONCE // (x.shape[1] * x.shape[2]), 1))


def _transform_axis(maps: Tensor, axis: int, out: Sequence[Tensor]) -> None:
    """Write the input transform of every four neighbours along an axis, two apart, into the four tensors of `out`."""
    first, second, third, fourth = maps.unfold(axis, 4, 2).unbind(-1)
    torch.sub(first, third, out=out[0])
    torch.add(second, third, out=out[1])
    torch.sub(third, second, out=out[2])
    torch.sub(second, fourth, out=out[3])


def _axis_gradient(grads: Sequence[Tensor], axis: int, out: Tensor) -> None:
    """The transpose of `_transform_axis`: from four gradients to that of its maps, written into `out`."""
    first, second, third, fourth = out.unfold(axis, 4, 2).unbind(-1)
    out.narrow(axis, 0, 2).zero_()
    torch.add(grads[1], grads[2], out=third).sub_(grads[0])
    torch.neg(grads[3], out=fourth)
    first.add_(grads[0])
    second.add_(grads[1]).sub_(grads[2]).add_(grads[3])


def _input_tiles(x: Tensor) -> Tensor:
    """Return the transformed tiles of maps, (16, tiles, channels)."""
    batch, height, width, channels = x.shape
    rows, columns = (height + 1) // 2, (width + 1) // 2
    padded = functional.pad(x, (0, 0, 1, 1 + width % 2, 1, 1 + height % 2))
    strips = x.new_empty(4, batch, rows, 2 * columns + 2, channels)
    _transform_axis(padded, 1, strips.unbind(0))
    tiles = x.new_empty(4, 4, batch, rows, columns, channels)
    _transform_axis(strips, 3, tiles.unbind(1))
    return tiles.view(16, -1, channels)


def _input_gradient(tiles: Tensor, out: Tensor) -> None:
    """The transpose of `_input_tiles`, written into the maps `out`."""
    batch, height, width, channels = out.shape
    rows, columns = (height + 1) // 2, (width + 1) // 2
    strips = out.new_empty(4, batch, rows, 2 * columns + 2, channels)
    _axis_gradient(tiles.view(4, 4, batch, rows, columns, channels).unbind(1), 3, strips)
    padded = out.new_empty(batch, 2 * rows + 2, 2 * columns + 2, channels)
    _axis_gradient(strips.unbind(0), 1, padded)
    out.copy_(padded[:, 1 : height + 1, 1 : width + 1])


def _by_tile(maps: Tensor) -> Tensor:
    """View maps with even sides as (2, 2, batch, rows, columns, channels)."""
    return maps.unflatten(2, (-1, 2)).unflatten(1, (-1, 2)).permute(2, 4, 0, 1, 3, 5)


def _convolve(images: Tensor, kernels: Tensor, bias: Tensor | None = None) -> Tensor:
    """Apply (16, inputs, outputs) kernels to (batch, inputs, height, width). The result is channels_last."""
    batch, _, height, width = images.shape
    transform = _along_both_axes(_OUTPUT_TRANSFORM, images.dtype)
    maps = images.new_empty(batch, height + height % 2, width + width % 2, kernels.shape[2])
    parts = _in_parts(images.permute(0, 2, 3, 1))
    for x, out in zip(parts, _by_tile(maps).split(len(parts[0]), 2), strict=True):
        products = torch.bmm(_input_tiles(x), kernels)
        if bias is not None:
            products[_IN_EVERY_OUTPUT] += bias
        out.copy_((transform @ products.view(16, -1)).view(out.shape))
    return maps[:, :height, :width].contiguous().permute(0, 3, 1, 2)


def _kernels(weight: Tensor, dtype: torch.dtype) -> Tensor:
    """Transform (outputs, inputs, 3, 3) weights into (16, inputs, outputs) kernels."""
    taps = weight.permute(2, 3, 0, 1).to(dtype, memory_format=torch.contiguous_format)
    return (_along_both_axes(_KERNEL_TRANSFORM, dtype) @ taps.reshape(9, -1)).view(16, *weight.shape[:2]).mT


class WinogradConv(nn.Module):
    """Stands in for a convolution that `suits_winograd`, computing in `dtype`. It has no gradient."""

    kernels: Tensor
    bias: Tensor | None

    def __init__(self, conv: nn.Conv2d, dtype: torch.dtype) -> None:
        super().__init__()
        self.register_buffer("kernels", _kernels(conv.weight.detach(), dtype))
        self.register_buffer("bias", None if conv.bias is None else conv.bias.detach().to(dtype))

    def forward(self, x: Tensor) -> Tensor:
        return _convolve(x, self.kernels, self.bias)


class WinogradFunction(torch.autograd.Function):
    """`conv2d(images, weight, padding=1)` in the images' precision, with gradients."""

    @staticmethod
    def forward(ctx: Any, images: Tensor, weight: Tensor) -> Tensor:
        kernels = _kernels(weight, images.dtype)
        ctx.save_for_backward(images, kernels)
        return _convolve(images, kernels)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        images, kernels = ctx.saved_tensors
        maps, grad = images.permute(0, 2, 3, 1), grad.permute(0, 2, 3, 1)
        if maps.shape[1] % 2 or maps.shape[2] % 2:
            grad = functional.pad(grad, (0, 0, 0, maps.shape[2] % 2, 0, maps.shape[1] % 2))
        transform = _along_both_axes(_OUTPUT_TRANSFORM, grad.dtype).T
        maps_grad, parts = torch.empty_like(maps), _in_parts(maps)
        kernels_grad: Any = None
        for x, x_grad, y_grad in zip(parts, _in_parts(maps_grad), grad.split(len(parts[0])), strict=True):
            products = (transform @ _by_tile(y_grad).reshape(4, -1)).view(16, -1, grad.shape[3])
            share = torch.bmm(products.mT, _input_tiles(x))
            kernels_grad = share if kernels_grad is None else kernels_grad.float().add_(share)
            _input_gradient(torch.bmm(products, kernels.mT), x_grad)
        taps = _along_both_axes(_KERNEL_TRANSFORM, grad.dtype).T @ kernels_grad.to(grad.dtype).view(16, -1)
        weight_grad = taps.view(3, 3, *kernels.mT.shape[1:]).permute(2, 3, 0, 1)
        return maps_grad.permute(0, 3, 1, 2), weight_grad.to(torch.float32, memory_format=torch.channels_last)
