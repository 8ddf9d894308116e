"""Muon for convolutions: momentum, orthogonalised, so that every direction of a layer learns at the same pace."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

# Each odd quintic is the nearest to 1 on what the one before leaves of 0.007..1, with a margin of 2% for rounding, as
# in Amsel et al., "The Polar Express", 2025. Three of them train as well as Muon's usual five.
NEWTON_SCHULZ = ((8.0599, -22.7327, 16.1643), (3.74, -2.6885, 0.5004), (2.9206, -2.1103, 0.4396))
ADAM_UPDATE_RMS = 0.2
BLOCK_ROWS = 128


def orthogonalise(matrices: Tensor) -> Tensor:
    """Bring the singular values of (n, rows, columns) matrices to 0.6..1.4, except those under 0.007 of the norm."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    x = matrices / torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True).clamp(min=1e-12)
    for a, b, c in NEWTON_SCHULZ:
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        polynomial.diagonal(dim1=1, dim2=2).add_(a)
        x = polynomial @ x
    return x


def _blocks(weight: Tensor) -> Tensor:
    """View a channels_last convolution weight as (blocks, at most BLOCK_ROWS filters, inputs)."""
    rows = next(rows for rows in range(min(BLOCK_ROWS, len(weight)), 0, -1) if len(weight) % rows == 0)
    return weight.permute(0, 2, 3, 1).view(len(weight) // rows, rows, -1)


class Muon(torch.optim.Optimizer):
    """Updates are scaled to AdamW's size. Like torch's fused optimizers, it skips a step when `found_inf` is 1.

    torch.optim.Muon takes only matrices, whole and one at a time. Here a wide layer is orthogonalised in blocks of
    filters, which keeps the cost linear in the weights, and equal shapes share their kernels.
    """

    def __init__(
        self, params: Iterable[Tensor], lr: float, momentum: float, weight_decay: float, dtype: torch.dtype
    ) -> None:
        super().__init__(params, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay})
        self.dtype = dtype
        self.found_inf = torch.zeros(())

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for weight in group["params"]:
                by_shape[_blocks(weight).shape[1:]].append(weight)
            for weights in by_shape.values():
                self._update(weights, group["lr"], group["momentum"], group["weight_decay"])

    def _update(self, weights: list[Tensor], lr: float, momentum: float, weight_decay: float) -> None:
        taken = 1 - self.found_inf
        for weight in weights:
            if not self.state[weight]:
                self.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
        velocities = [self.state[weight]["momentum_buffer"] for weight in weights]
        grads: Any = [weight.grad.nan_to_num_(0, 0, 0) for weight in weights]  # type: ignore[union-attr]
        for velocity, grad in zip(velocities, grads, strict=True):
            velocity.lerp_(grad, taken * (1 - momentum))
        torch._foreach_lerp_(grads, velocities, momentum)  # Nesterov

        blocks = [_blocks(grad).to(self.dtype) for grad in grads]
        updates = orthogonalise(torch.cat(blocks))
        size = taken * (-lr * ADAM_UPDATE_RMS * max(updates.shape[1:]) ** 0.5)
        torch._foreach_mul_(weights, 1 - taken * (lr * weight_decay))
        for weight, update in zip(weights, updates.split([len(block) for block in blocks]), strict=True):
            _blocks(weight).addcmul_(update, size)
