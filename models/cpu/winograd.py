"""3x3 convolution by Winograd's F(2x2, 3x3), for a CPU: 16 multiplications per tile instead of 36.

See Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", 2015. Each 4x4 input tile and each kernel are
transformed, so that the convolution becomes 16 matrix products, whose results transform into a 2x2 output tile. All of
that is linear, so the gradients come from the same transforms, transposed.

Here, images are (batch, channels, height, width), and maps are (batch, height, width, channels).
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, TypeGuard

import torch
from torch import Tensor, nn
from torch.nn import functional

MIN_CHANNELS = 128  # with fewer, the transforms cost as much as the products save
MAX_THREADS = 8
TILES_PER_CHUNK = 2048  # the transformed maps are four times as large, so a batch is done in chunks

_KERNEL_CELLS = 3 * 3
_INPUT_TILE_CELLS = 4 * 4
_OUTPUT_TILE_CELLS = 2 * 2
_KERNEL_TRANSFORM = (
    (1, 0, 0),
    (0.5, 0.5, 0.5),
    (0.5, -0.5, 0.5),
    (0, 0, 1),
)
_OUTPUT_TRANSFORM = (
    (1, 1, 1, 0),
    (0, 1, -1, -1),
)
_BIAS_PRODUCT = 5  # the product at (1, 1) enters all four outputs once, so the bias is added to it


def winograd_is_faster(device: torch.device, dtype: torch.dtype) -> bool:
    """It trades multiplications for memory traffic, which is the scarcer of the two with AMX or many cores."""
    if device.type != "cpu" or not torch.backends.mkl.is_available():
        return False
    if torch.get_num_threads() > MAX_THREADS:
        return False
    if dtype == torch.bfloat16:
        capabilities = torch.cpu.get_capabilities()
        return bool(capabilities.get("avx512_bf16")) and not capabilities.get("amx_tile")
    return dtype == torch.float32


def suits_winograd(conv: nn.Module) -> TypeGuard[nn.Conv2d]:
    """Say whether this is a wide, plain 3x3 convolution that keeps the size of its input."""
    return (
        isinstance(conv, nn.Conv2d)
        and conv.kernel_size == (3, 3)
        and conv.stride == (1, 1)
        and conv.padding == (1, 1)
        and conv.dilation == (1, 1)
        and conv.groups == 1
        and min(conv.in_channels, conv.out_channels) >= MIN_CHANNELS
    )


@cache
def _along_both_axes(transform: tuple[tuple[float, ...], ...], dtype: torch.dtype) -> Tensor:
    """Return the matrix that applies a transform to the rows and the columns of a flattened tile."""
    matrix = torch.tensor(transform, dtype=dtype, device="cpu")
    return torch.kron(matrix, matrix)


def _as_maps(images: Tensor) -> Tensor:
    return images.permute(0, 2, 3, 1)


def _as_images(maps: Tensor) -> Tensor:
    return maps.permute(0, 3, 1, 2)


def _images_per_chunk(height: int, width: int) -> int:
    cells_per_chunk = TILES_PER_CHUNK * _OUTPUT_TILE_CELLS
    return max(cells_per_chunk // (height * width), 1)


def _tile_count(side: int) -> int:
    return (side + 1) // 2


def _transform_axis(maps: Tensor, axis: int, out: Sequence[Tensor]) -> None:
    """Write the input transform of every four neighbours along an axis, two apart, into the four tensors of `out`."""
    first, second, third, fourth = maps.unfold(axis, size=4, step=2).unbind(-1)
    torch.sub(first, third, out=out[0])
    torch.add(second, third, out=out[1])
    torch.sub(third, second, out=out[2])
    torch.sub(second, fourth, out=out[3])


def _axis_gradient(grads: Sequence[Tensor], axis: int, out: Tensor) -> None:
    """The transpose of `_transform_axis`: from four gradients to that of its maps, written into `out`."""
    first, second, third, fourth = out.unfold(axis, size=4, step=2).unbind(-1)
    # A tile's last two places are the next tile's first two, so they are written first and then added to.
    out.narrow(axis, 0, 2).zero_()
    torch.add(grads[1], grads[2], out=third)
    third.sub_(grads[0])
    torch.neg(grads[3], out=fourth)
    first.add_(grads[0])
    second.add_(grads[1])
    second.sub_(grads[2])
    second.add_(grads[3])


def _input_tiles(maps: Tensor) -> Tensor:
    """Return the transformed tiles of maps, (16, tiles, channels)."""
    batch, height, width, channels = maps.shape
    rows = _tile_count(height)
    columns = _tile_count(width)
    right = 1 + width % 2
    bottom = 1 + height % 2
    padded = functional.pad(maps, (0, 0, 1, right, 1, bottom))

    strips = maps.new_empty(4, batch, rows, 2 * columns + 2, channels)
    _transform_axis(padded, axis=1, out=strips.unbind(0))
    tiles = maps.new_empty(4, 4, batch, rows, columns, channels)
    _transform_axis(strips, axis=3, out=tiles.unbind(1))
    return tiles.view(_INPUT_TILE_CELLS, -1, channels)


def _input_gradient(tiles: Tensor, out: Tensor) -> None:
    """The transpose of `_input_tiles`, written into the maps `out`."""
    batch, height, width, channels = out.shape
    rows = _tile_count(height)
    columns = _tile_count(width)
    tiles = tiles.view(4, 4, batch, rows, columns, channels)

    strips = out.new_empty(4, batch, rows, 2 * columns + 2, channels)
    _axis_gradient(tiles.unbind(1), axis=3, out=strips)
    padded = out.new_empty(batch, 2 * rows + 2, 2 * columns + 2, channels)
    _axis_gradient(strips.unbind(0), axis=1, out=padded)
    out.copy_(padded[:, 1 : height + 1, 1 : width + 1])


def _by_output_tile(maps: Tensor) -> Tensor:
    """View maps with even sides as (2, 2, batch, rows, columns, channels)."""
    tiles = maps.unflatten(2, (-1, 2)).unflatten(1, (-1, 2))
    return tiles.permute(2, 4, 0, 1, 3, 5)


def _transform_kernels(weight: Tensor, dtype: torch.dtype) -> Tensor:
    """Transform (outputs, inputs, 3, 3) weights into (16, inputs, outputs) kernels."""
    outputs, inputs = weight.shape[:2]
    taps = weight.permute(2, 3, 0, 1).to(dtype, memory_format=torch.contiguous_format)
    kernels = _along_both_axes(_KERNEL_TRANSFORM, dtype) @ taps.reshape(_KERNEL_CELLS, -1)
    return kernels.view(_INPUT_TILE_CELLS, outputs, inputs).mT


def _weight_gradient(kernels_grad: Tensor) -> Tensor:
    """The transpose of `_transform_kernels`: from (16, outputs, inputs) to fp32 (outputs, inputs, 3, 3)."""
    _, outputs, inputs = kernels_grad.shape
    transform = _along_both_axes(_KERNEL_TRANSFORM, kernels_grad.dtype).T
    taps = transform @ kernels_grad.view(_INPUT_TILE_CELLS, -1)
    weight_grad = taps.view(3, 3, outputs, inputs).permute(2, 3, 0, 1)
    return weight_grad.to(torch.float32, memory_format=torch.channels_last)


def _convolve(images: Tensor, kernels: Tensor, bias: Tensor | None = None) -> Tensor:
    """Apply (16, inputs, outputs) kernels to (batch, inputs, height, width). The result is channels_last."""
    batch, _, height, width = images.shape
    outputs = kernels.shape[2]
    transform = _along_both_axes(_OUTPUT_TRANSFORM, images.dtype)
    result = images.new_empty(batch, height + height % 2, width + width % 2, outputs)

    chunk_size = _images_per_chunk(height, width)
    input_chunks = _as_maps(images).split(chunk_size)
    result_chunks = result.split(chunk_size)
    for maps, result_chunk in zip(input_chunks, result_chunks, strict=True):
        products = torch.bmm(_input_tiles(maps), kernels)
        if bias is not None:
            products[_BIAS_PRODUCT] += bias
        tiles = transform @ products.view(_INPUT_TILE_CELLS, -1)
        out = _by_output_tile(result_chunk)
        out.copy_(tiles.view(out.shape))
    return _as_images(result[:, :height, :width].contiguous())


class WinogradConv(nn.Module):
    """Replaces a convolution that `suits_winograd` in inference, and computes in `dtype`. It has no gradient."""

    kernels: Tensor
    bias: Tensor | None

    def __init__(self, conv: nn.Conv2d, dtype: torch.dtype) -> None:
        super().__init__()
        bias = None if conv.bias is None else conv.bias.detach().to(dtype)
        self.register_buffer("kernels", _transform_kernels(conv.weight.detach(), dtype))
        self.register_buffer("bias", bias)

    def forward(self, x: Tensor) -> Tensor:
        return _convolve(x, self.kernels, self.bias)

    def extra_repr(self) -> str:
        _, inputs, outputs = self.kernels.shape
        return f"{inputs}, {outputs}, dtype={self.kernels.dtype}"


class WinogradFunction(torch.autograd.Function):
    """`conv2d(images, weight, padding=1)` in the precision of the images, with gradients."""

    @staticmethod
    def forward(ctx: Any, images: Tensor, weight: Tensor) -> Tensor:
        kernels = _transform_kernels(weight, images.dtype)
        ctx.save_for_backward(images, kernels)
        return _convolve(images, kernels)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        images, kernels = ctx.saved_tensors
        _, outputs, height, width = grad.shape
        grad = _as_maps(grad)
        if height % 2 or width % 2:
            grad = functional.pad(grad, (0, 0, 0, width % 2, 0, height % 2))
        transform = _along_both_axes(_OUTPUT_TRANSFORM, grad.dtype).T
        maps = _as_maps(images)
        maps_grad = torch.empty_like(maps)

        chunk_size = _images_per_chunk(height, width)
        chunks = zip(maps.split(chunk_size), maps_grad.split(chunk_size), grad.split(chunk_size), strict=True)
        kernels_grad = None
        for x, x_grad, y_grad in chunks:
            tiles_grad = _by_output_tile(y_grad).reshape(_OUTPUT_TILE_CELLS, -1)
            products_grad = (transform @ tiles_grad).view(_INPUT_TILE_CELLS, -1, outputs)
            chunk_share = torch.bmm(products_grad.mT, _input_tiles(x))
            # Several chunks are summed in fp32. A single one needs no conversion.
            kernels_grad = chunk_share if kernels_grad is None else kernels_grad.float().add_(chunk_share)
            _input_gradient(torch.bmm(products_grad, kernels.mT), out=x_grad)

        assert kernels_grad is not None
        return _as_images(maps_grad), _weight_gradient(kernels_grad.to(grad.dtype))
