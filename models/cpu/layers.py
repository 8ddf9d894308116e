"""The same layers with less time and memory, for training on a CPU. Only a model's `forward`s are replaced."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..blocks import Conv
from ..yolo import Model
from .winograd import WinogradFunction, suits_winograd, winograd_is_faster

FEW_CHANNELS = 32  # below this, torch's BatchNorm kernels use no vectors, so they are given several cells as one row
ROW_WIDTH = 128
PART_BYTES = 8 << 20
MIN_WINOGRAD_CELLS = 600  # in a batch: with fewer, transforming the kernels costs what the products save

aten = torch.ops.aten


def _in_parts(x: Tensor) -> tuple[Tensor, ...]:
    """Split a batch, so that temporaries are small: large ones leave holes in the heap that little else fits."""
    threads = torch.get_num_threads()
    return x.split(threads * max(PART_BYTES // (x[0].nbytes * threads), 1))


def _as_rows(x: Tensor) -> Tensor:
    """View channels_last features as rows of several cells each."""
    channels = x.shape[1]
    cells_a_row = math.gcd(x.numel() // channels, 1 << ((ROW_WIDTH - 1) // channels).bit_length())
    return x.permute(0, 2, 3, 1).view(-1, cells_a_row * channels)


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
    """Return the gradients of `_norm`'s input, weight and bias. The first may overwrite `grad`."""
    channels = x.shape[1]
    if channels >= FEW_CHANNELS and grad.nbytes < 4 * PART_BYTES:
        return aten.native_batch_norm_backward(grad, x, weight, None, None, mean, inverse_std, True, 0, [True] * 3)
    rows, cells, scale = _as_rows(x), x.numel() // channels, weight * inverse_std
    scales, *statistics = torch.stack([scale, mean, inverse_std]).repeat(1, rows.shape[1] // channels)
    only_sums = True, 0, [False, True, True]
    _, *sums = aten.native_batch_norm_backward(_as_rows(grad), rows, scales, None, None, *statistics, *only_sums)
    weight_grad, bias_grad = (part.view(-1, channels).sum(0) for part in sums)
    # scale * (grad - mean(grad) - normalised * mean(grad * normalised)), whose last two terms are linear in x
    slope = scale * inverse_std * weight_grad / -cells
    shift, scale = scale * bias_grad / -cells - slope * mean, scale.to(grad.dtype)
    for part, out in zip(_in_parts(x), _in_parts(grad), strict=True):
        rest, out = _as_rows(_scale_and_shift(part, slope, shift)), _as_rows(out)
        torch.addcmul(rest, out, scale.repeat(out.shape[1] // channels), out=out)
    return grad, weight_grad, bias_grad


class _NormAndSilu(torch.autograd.Function):
    """BatchNorm, then SiLU. The map between them is not kept, but made again in the backward pass."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, norm: nn.Module) -> Tensor:
        x = x.contiguous(memory_format=torch.channels_last)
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


class _MaxPool(torch.autograd.Function):
    """torch's keeps its input, of which it needs only the shape, and int64 indices. This keeps int32 indices."""

    @staticmethod
    def forward(ctx: Any, pool: Any, x: Tensor) -> Tensor:
        ctx.settings = pool.kernel_size, pool.stride, pool.padding, pool.dilation, pool.ceil_mode
        ctx.input = torch.empty_like(x, device="meta")
        pooled = (functional.max_pool2d(part, *ctx.settings, return_indices=True) for part in _in_parts(x))
        outputs, indices = zip(*((output, index.int()) for output, index in pooled), strict=True)
        ctx.save_for_backward(*indices)
        return torch.cat(outputs)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        x_grad = torch.empty_like(ctx.input, device=grad.device)
        parts = _in_parts(x_grad)
        for out, part, indices in zip(parts, grad.split(len(parts[0])), ctx.saved_tensors, strict=True):
            aten.max_pool2d_with_indices_backward.grad_input(part, out, *ctx.settings, indices.long(), grad_input=out)
        return None, x_grad


def use_cpu_layers(model: Model, dtype: torch.dtype) -> None:
    """Speed up the training of a channels_last model that runs under autocast to `dtype`."""
    winograd = winograd_is_faster(torch.device("cpu"), dtype)
    for layer in model.modules():
        if isinstance(layer, Conv):
            suits = winograd and suits_winograd(layer.conv) and layer.conv.bias is None
            layer.forward = partial(_unit, layer, dtype if suits else None)  # type: ignore[method-assign]
        elif isinstance(layer, nn.MaxPool2d):
            layer.forward = partial(_MaxPool.apply, layer)  # type: ignore[method-assign]
