"""The same layers with less time and memory, for training on a CPU. Only a model's `forward`s are replaced."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...models.blocks import Conv
from ...models.darknet_blocks import DarknetPool
from ...models.winograd import WinogradFunction, suits_winograd, winograd_is_faster
from ...models.yolo import Model

FEW_CHANNELS = 32  # below this, torch's BatchNorm kernels use no vectors, so they are given several cells as one row
ROW_WIDTH = 128
MIN_WINOGRAD_CELLS = 600  # in a batch: with fewer, transforming the kernels costs what the products save

aten = torch.ops.aten


def _as_rows(x: Tensor) -> Tensor:
    """View channels_last features as rows of several cells each."""
    channels = x.shape[1]
    cells_a_row = math.gcd(x.numel() // channels, 1 << ((ROW_WIDTH - 1) // channels).bit_length())
    return x.permute(0, 2, 3, 1).reshape(-1, cells_a_row * channels)


def _scale_and_shift(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    """Apply fp32 values a channel to features of any precision, with one rounding."""
    identity = torch.zeros_like(scale), torch.ones_like(scale)
    if len(scale) >= FEW_CHANNELS:
        return torch.native_batch_norm(x, scale, shift, *identity, False, 0, 0)[0]
    rows = _as_rows(x)
    values = torch.stack([scale, shift, *identity]).repeat(1, rows.shape[1] // len(scale))
    return aten.native_batch_norm(rows, *values, False, 0, 0)[0].view(x.permute(0, 2, 3, 1).shape).movedim(3, 1)


def _norm(x: Tensor, norm: Any) -> tuple[Tensor, Tensor, Tensor]:
    """BatchNorm in training: the result, and the batch's mean and inverse standard deviation. Updates `norm`."""
    running = norm.running_mean, norm.running_var
    norm.num_batches_tracked += 1
    channels = x.shape[1]
    if channels >= FEW_CHANNELS:
        return torch.native_batch_norm(x, norm.weight, norm.bias, *running, True, norm.momentum, norm.eps)
    rows, cells = _as_rows(x), x.numel() // channels
    in_fp32 = norm.weight.new_zeros(rows.shape[1])  # stands for the running statistics, whose type the results take
    means, variances = (part.view(-1, channels) for part in torch.batch_norm_update_stats(rows, in_fp32, in_fp32, 0))
    mean = means.mean(0)
    variance = (variances + (means - mean).square()).mean(0)
    torch._foreach_lerp_(running, (mean, variance * (cells / (cells - 1))), norm.momentum)
    inverse_std = (variance + norm.eps).rsqrt()
    scale = norm.weight * inverse_std
    return _scale_and_shift(x, scale, norm.bias - mean * scale), mean, inverse_std


def _norm_backward(grad: Tensor, x: Tensor, weight: Tensor, mean: Tensor, inverse_std: Tensor) -> Sequence[Tensor]:
    """Return the gradients of `_norm`'s input, weight and bias."""
    channels = x.shape[1]
    if channels >= FEW_CHANNELS:
        return aten.native_batch_norm_backward(grad, x, weight, None, None, mean, inverse_std, True, 0, [True] * 3)
    grad, rows, cells, scale = _as_rows(grad), _as_rows(x), x.numel() // channels, weight * inverse_std
    scales, *statistics = torch.stack([scale, mean, inverse_std]).repeat(1, rows.shape[1] // channels)
    sums = aten.native_batch_norm_backward(grad, rows, scales, None, None, *statistics, True, 0, [False, True, True])
    weight_grad, bias_grad = (part.view(-1, channels).sum(0) for part in sums[1:])
    # scale * (grad - mean(grad) - normalised * mean(grad * normalised)), whose last two terms are linear in x
    slope = scale * inverse_std * weight_grad / -cells
    x_grad = _scale_and_shift(x, slope, scale * bias_grad / -cells - slope * mean)
    _as_rows(x_grad).addcmul_(grad, scales.to(grad.dtype))
    return x_grad, weight_grad, bias_grad


class _NormAndSilu(torch.autograd.Function):
    """BatchNorm, then SiLU. The map between them is not kept, but made again in the backward pass."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, norm: nn.Module) -> Tensor:
        normalised, mean, inverse_std = _norm(x, norm)
        ctx.save_for_backward(x, weight, bias, mean, inverse_std)
        return functional.silu(normalised, inplace=True)

    @staticmethod
    def backward(ctx: Any, output_grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, bias, mean, inverse_std = ctx.saved_tensors
        scale = weight * inverse_std
        grad = _scale_and_shift(x, scale, bias.addcmul(mean, scale, value=-1))
        aten.silu_backward.grad_input(output_grad, grad, grad_input=grad)
        return *_norm_backward(grad, x, weight, mean, inverse_std), None


def _unit(unit: Any, winograd_dtype: torch.dtype | None, x: Tensor) -> Tensor:
    if not unit.training:
        return Conv.forward(unit, x)
    if winograd_dtype and x.numel() // x.shape[1] >= MIN_WINOGRAD_CELLS:
        x = WinogradFunction.apply(x.to(winograd_dtype), unit.conv.weight)
    else:
        x = unit.conv(x)
    if type(unit.bn) is nn.BatchNorm2d and type(unit.act) is nn.SiLU:
        return _NormAndSilu.apply(x, unit.bn.weight, unit.bn.bias, unit.bn)
    return unit.act(unit.bn(x))


def _pool(pool: nn.Module, x: Tensor) -> Tensor:
    """A max pool saves its input, of which it needs only the shape, and int64 indices, which fit in int32."""

    def pack(saved: Tensor) -> Tensor:
        return torch.empty_like(saved, device="meta") if saved.is_floating_point() else saved.int()

    def unpack(packed: Tensor) -> Tensor:
        return torch.empty_like(packed, device="cpu") if packed.is_meta else packed.long()

    with torch.autograd.graph.saved_tensors_hooks(pack, unpack):
        return type(pool).forward(pool, x)


def use_cpu_layers(model: Model, dtype: torch.dtype) -> None:
    """Speed up the training of a channels_last model that runs under autocast to `dtype`."""
    winograd = winograd_is_faster(torch.device("cpu"), dtype)
    for layer in model.modules():
        if isinstance(layer, Conv):
            suits = winograd and suits_winograd(layer.conv) and layer.conv.bias is None
            layer.forward = partial(_unit, layer, dtype if suits else None)  # type: ignore[method-assign]
        elif isinstance(layer, nn.MaxPool2d | DarknetPool):
            layer.forward = partial(_pool, layer)  # type: ignore[method-assign]
