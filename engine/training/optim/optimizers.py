"""The optimizers of a recipe, and their learning rate and momentum at each batch."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import torch
from torch.optim import Optimizer

from ....data.hyp import Hyp
from ....models.yolo import Model
from .muon import Muon


@dataclass(frozen=True)
class Schedule:
    """A pure function of the position in the run, so it has no state to save."""

    hyp: Hyp
    epochs: int
    batches: int  # an epoch
    batch_size: int
    cosine: bool = False

    @property
    def accumulation(self) -> int:
        """Batches an optimizer step, once warm."""
        return max(round(self.hyp.nominal_batch / self.batch_size), 1)

    def warmth(self, batch: int) -> float:
        """How far the warm-up is at this batch of the run, from 0 to 1."""
        warmup = max(round(self.hyp.warmup_epochs * self.batches), self.hyp.warmup_min_batches)
        return min(batch / warmup, 1) if warmup else 1

    def accumulation_at(self, batch: int) -> int:
        return round(1 + (self.accumulation - 1) * self.warmth(batch))

    def lr(self, batch: int, bias: bool = False) -> float:
        hyp = self.hyp
        done = max(batch / (self.epochs * self.batches) - hyp.lr_hold, 0) / (1 - hyp.lr_hold)
        fallen = (1 - math.cos(math.pi * done)) / 2 if self.cosine else done
        start = hyp.warmup_bias_lr if bias else 0
        return start + (hyp.lr0 * (1 - fallen * (1 - hyp.lrf)) - start) * self.warmth(batch)

    def momentum(self, batch: int) -> float:
        return self.hyp.warmup_momentum + (self.hyp.momentum - self.hyp.warmup_momentum) * self.warmth(batch)

    def apply(self, optimizers: list[Optimizer], batch: int) -> None:
        for group in (group for optimizer in optimizers for group in optimizer.param_groups):
            group["lr"] = self.lr(batch, group.get("bias", False)) * group.get("lr_scale", 1)
            if "momentum" in group:
                group["momentum"] = self.momentum(batch)


def build_optimizers(model: Model, schedule: Schedule, dtype: torch.dtype) -> list[Optimizer]:
    """Return fused optimizers for the trainable parameters. Biases and norms have no weight decay."""
    hyp = schedule.hyp
    # The loss is a sum over images, so decay that is added to its gradient must grow with the images a step.
    images = schedule.batch_size * schedule.accumulation
    decay = hyp.weight_decay * (images / 64 if hyp.optimizer in ("SGD", "Adam") else 1)
    by_role = defaultdict(list)
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            role = "convolution" if parameter.ndim == 4 else "bias" if name.endswith(".bias") else "norm"
            by_role[name.startswith(f"model.{len(model.model) - 1}."), role].append(parameter)
    body = by_role.pop((False, "convolution"), []) if hyp.optimizer == "Muon" else []
    groups: list[dict[str, Any]] = [
        {
            "params": parameters,
            "weight_decay": decay if role == "convolution" else 0.0,
            "bias": role == "bias",
            "lr_scale": hyp.head_lr if in_head else 1,
        }
        for (in_head, role), parameters in by_role.items()
    ]
    optimizers: list[Optimizer] = []
    if body:
        optimizers.append(Muon(body, hyp.lr0, hyp.momentum, decay, dtype))
    if groups and hyp.optimizer == "SGD":
        optimizers.append(torch.optim.SGD(groups, hyp.lr0, hyp.momentum, nesterov=True, fused=True))
        for parameter in (parameter for group in groups for parameter in group["params"]):
            # Fused SGD would leave these uninitialised if its first step were skipped.
            optimizers[0].state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    elif groups:
        adam = torch.optim.Adam if hyp.optimizer == "Adam" else torch.optim.AdamW
        optimizers.append(adam(groups, hyp.lr0, (hyp.momentum, 0.999), fused=True))
    return optimizers
