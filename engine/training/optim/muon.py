"""Muon for convolutions: momentum, orthogonalised, so that every direction of a layer learns at the same pace."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

from ....utils.torch_private import foreach_lerp_, foreach_mul_, skip_flag

# Each odd quintic is the nearest to 1 on what the one before leaves of 0.007..1, with a margin of 2% for rounding, as
# in Amsel et al., "The Polar Express", 2025. Three of them train as well as Muon's usual five.
NEWTON_SCHULZ = ((8.0599, -22.7327, 16.1643), (3.74, -2.6885, 0.5004), (2.9206, -2.1103, 0.4396))
ADAM_UPDATE_RMS = 0.2
BLOCK_ROWS = 128
MIN_NORM = 1e-12


def orthogonalise(matrices: Tensor) -> Tensor:
    """Bring the singular values of (n, rows, columns) matrices to 0.6..1.4, except those under 0.007 of the norm."""
    _, rows, columns = matrices.shape
    if rows > columns:
        return orthogonalise(matrices.mT).mT
    norms = torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True)
    result = matrices / norms.clamp(min=MIN_NORM)
    for linear, cubic, quintic in NEWTON_SCHULZ:
        gram = result @ result.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        polynomial.diagonal(dim1=1, dim2=2).add_(linear)
        result = polynomial @ result
    return result


def _blocks(weight: Tensor) -> Tensor:
    """View a channels_last convolution weight as (blocks, at most BLOCK_ROWS filters, inputs)."""
    filters = len(weight)
    rows = min(BLOCK_ROWS, filters)
    while filters % rows:
        rows -= 1
    return weight.permute(0, 2, 3, 1).view(filters // rows, rows, -1)


class Muon(torch.optim.Optimizer):
    """Updates are scaled to AdamW's size. Like torch's fused optimizers, it skips a step while its skip flag is 1.

    torch.optim.Muon takes only matrices, whole and one at a time. Here a wide layer is orthogonalised in blocks of
    filters, which keeps the cost linear in the weights, and equal shapes share their kernels.
    """

    def __init__(
        self, params: Iterable[Tensor], lr: float, momentum: float, weight_decay: float, dtype: torch.dtype
    ) -> None:
        super().__init__(params, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_block_shape = defaultdict(list)
            for weight in group["params"]:
                block_shape = _blocks(weight).shape[1:]
                by_block_shape[block_shape].append(weight)
            for weights in by_block_shape.values():
                self._update(weights, group["lr"], group["momentum"], group["weight_decay"])

    def _update(self, weights: list[Tensor], lr: float, momentum: float, weight_decay: float) -> None:
        step_size = 1 - skip_flag(self)  # 0 turns every change below into none
        grads = []
        velocities = []
        for weight in weights:
            assert weight.grad is not None
            grad = weight.grad.nan_to_num_(0, 0, 0)
            velocity = self._velocity(weight)
            velocity.lerp_(grad, step_size * (1 - momentum))
            grads.append(grad)
            velocities.append(velocity)
        foreach_lerp_(grads, velocities, momentum)  # Nesterov

        blocks = [_blocks(grad).to(self.dtype) for grad in grads]
        updates = orthogonalise(torch.cat(blocks))
        longer_side = max(updates.shape[1:])
        update_scale = step_size * (-lr * ADAM_UPDATE_RMS * longer_side**0.5)
        foreach_mul_(weights, 1 - step_size * (lr * weight_decay))
        block_counts = [len(block) for block in blocks]
        for weight, update in zip(weights, updates.split(block_counts), strict=True):
            _blocks(weight).addcmul_(update, update_scale)

    def _velocity(self, weight: Tensor) -> Tensor:
        state = self.state[weight]
        if not state:
            state["momentum_buffer"] = torch.zeros_like(weight)
        return state["momentum_buffer"]
