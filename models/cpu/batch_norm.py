"""BatchNorm and SiLU in training as one operation, on channels_last (batch, channels, height, width) features."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from . import kernels
from .chunks import CHUNK_BYTES, in_chunks

# With fewer channels, torch's kernels use no vector instructions, so they are given several cells as one row.
FEW_CHANNELS = 32
ROW_WIDTH = 128
# From this size on, the input's gradient is computed in place and in chunks.
LARGE_GRADIENT_BYTES = 4 * CHUNK_BYTES


def _as_rows(x: Tensor) -> Tensor:
    """View features as (rows, cells per row * channels), with about `ROW_WIDTH` values per row."""
    channels = x.shape[1]
    cells = x.numel() // channels
    cells_wanted = 1 << ((ROW_WIDTH - 1) // channels).bit_length()
    cells_per_row = math.gcd(cells, cells_wanted)
    return x.permute(0, 2, 3, 1).view(-1, cells_per_row * channels)


def _along_row(per_channel: Tensor, rows: Tensor) -> Tensor:
    """Repeat one value per channel for each cell of a row."""
    return per_channel.repeat(rows.shape[1] // len(per_channel))


def _scale_and_shift(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    batch, channels, height, width = x.shape
    if channels >= FEW_CHANNELS:
        return kernels.scale_and_shift(x, scale, shift)
    rows = _as_rows(x)
    rows = kernels.scale_and_shift(rows, _along_row(scale, rows), _along_row(shift, rows))
    return rows.view(batch, height, width, channels).permute(0, 3, 1, 2)


def _mean_and_variance(x: Tensor) -> tuple[Tensor, Tensor]:
    """Return each channel's statistics, pooled from those of each place in a row."""
    channels = x.shape[1]
    means, variances = kernels.batch_statistics(_as_rows(x))
    means = means.view(-1, channels)
    variances = variances.view(-1, channels)
    mean = means.mean(0)
    variance = (variances + (means - mean).square()).mean(0)
    return mean, variance


def _normalise(x: Tensor, norm: nn.BatchNorm2d) -> tuple[Tensor, Tensor, Tensor]:
    """Return the output in training, and the batch's mean and inverse standard deviation. Updates `norm`."""
    assert norm.running_mean is not None and norm.running_var is not None
    assert norm.num_batches_tracked is not None and norm.momentum is not None
    norm.num_batches_tracked.add_(1)
    channels = x.shape[1]
    if channels >= FEW_CHANNELS:
        return kernels.batch_norm(x, norm)

    mean, variance = _mean_and_variance(x)
    cells = x.numel() // channels
    unbiased_variance = variance * (cells / (cells - 1))
    norm.running_mean.lerp_(mean, norm.momentum)
    norm.running_var.lerp_(unbiased_variance, norm.momentum)

    inverse_std = (variance + norm.eps).rsqrt()
    scale = norm.weight * inverse_std
    shift = norm.bias - mean * scale
    return _scale_and_shift(x, scale, shift), mean, inverse_std


def _normalise_backward(
    grad: Tensor, x: Tensor, weight: Tensor, mean: Tensor, inverse_std: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the gradients of `_normalise`'s input, weight and bias. The first may overwrite `grad`."""
    channels = x.shape[1]
    if channels >= FEW_CHANNELS and grad.nbytes < LARGE_GRADIENT_BYTES:
        return kernels.batch_norm_backward(grad, x, weight, mean, inverse_std)

    rows = _as_rows(x)
    scale = weight * inverse_std
    _, weight_grads, bias_grads = kernels.batch_norm_backward(
        _as_rows(grad),
        rows,
        _along_row(scale, rows),
        _along_row(mean, rows),
        _along_row(inverse_std, rows),
        with_input=False,
    )
    weight_grad = weight_grads.view(-1, channels).sum(0)
    bias_grad = bias_grads.view(-1, channels).sum(0)

    # The input's gradient is scale * (grad - mean(grad) - normalised * mean(grad * normalised)).
    # Its last two terms are linear in x: slope * x + shift.
    cells = x.numel() // channels
    slope = scale * inverse_std * weight_grad / -cells
    shift = scale * bias_grad / -cells - slope * mean
    scale = scale.to(grad.dtype)
    for x_chunk, grad_chunk in zip(in_chunks(x), in_chunks(grad), strict=True):
        linear_terms = _as_rows(_scale_and_shift(x_chunk, slope, shift))
        grad_rows = _as_rows(grad_chunk)
        torch.addcmul(linear_terms, grad_rows, _along_row(scale, grad_rows), out=grad_rows)
    return grad, weight_grad, bias_grad


class _BatchNormSilu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, norm: nn.BatchNorm2d) -> Tensor:
        x = x.contiguous(memory_format=torch.channels_last)
        normalised, mean, inverse_std = _normalise(x, norm)
        ctx.save_for_backward(x, weight, bias, mean, inverse_std)
        return functional.silu(normalised, inplace=True)

    @staticmethod
    def backward(ctx: Any, output_grad: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        x, weight, bias, mean, inverse_std = ctx.saved_tensors
        scale = weight * inverse_std
        shift = bias.addcmul(mean, scale, value=-1)
        normalised = _scale_and_shift(x, scale, shift)
        grad = kernels.silu_backward_(output_grad, normalised)
        x_grad, weight_grad, bias_grad = _normalise_backward(grad, x, weight, mean, inverse_std)
        return x_grad, weight_grad, bias_grad, None


def batch_norm_silu(x: Tensor, norm: nn.BatchNorm2d) -> Tensor:
    """Return `silu(norm(x))` in training. The map between the two is not kept, but recomputed in the backward pass."""
    return _BatchNormSilu.apply(x, norm.weight, norm.bias, norm)
