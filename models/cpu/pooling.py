"""A max pool that keeps only int32 indices for the backward pass. torch's keeps int64 indices and its whole input."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from . import kernels
from .chunks import in_chunks


class _MaxPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, pool: nn.MaxPool2d) -> Tensor:
        outputs = []
        all_indices = []
        for chunk in in_chunks(x):
            output, indices = functional.max_pool2d(
                chunk,
                pool.kernel_size,
                pool.stride,
                pool.padding,
                pool.dilation,
                ceil_mode=pool.ceil_mode,
                return_indices=True,
            )
            outputs.append(output)
            all_indices.append(indices.int())
        ctx.pool = pool
        ctx.input_layout = torch.empty_like(x, device="meta")
        ctx.save_for_backward(*all_indices)
        return torch.cat(outputs)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        x_grad = torch.empty_like(ctx.input_layout, device=grad.device)
        x_grad_chunks = in_chunks(x_grad)
        grad_chunks = grad.split(len(x_grad_chunks[0]))
        for out, grad_chunk, indices in zip(x_grad_chunks, grad_chunks, ctx.saved_tensors, strict=True):
            kernels.max_pool_backward(grad_chunk, indices.long(), ctx.pool, out)
        return x_grad, None


def max_pool(x: Tensor, pool: nn.MaxPool2d) -> Tensor:
    """Return what torch's own `pool` gives."""
    return _MaxPool.apply(x, pool)
