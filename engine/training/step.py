"""One batch of training, the same on every device. Nothing here waits for the device, except `Tally`'s readers."""

from collections.abc import Mapping
from contextlib import nullcontext
from inspect import signature
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils._pytree import tree_map_only

from ...data.loading.loader import Batch
from ...models.cpu.layers import use_cpu_layers
from ...models.yolo import Model
from ...utils.loss import ComputeLoss
from ..devices import network_input
from .distributed import World
from .optim.ema import ModelEma
from .optim.optimizers import Schedule, build_optimizers

MAX_GRADIENT_NORM = 10.0


class Tally:
    """An epoch's losses and skipped steps, counted on the device."""

    def __init__(self, device: torch.device) -> None:
        self.losses = torch.zeros(4, device=device)  # the box, objectness and class sums, and the batches summed
        self.skips = torch.zeros(2, device=device)  # this epoch's, and how many in a row

    def add_losses(self, items: Tensor) -> None:
        self.losses += torch.where(items.isfinite().all(), nn.functional.pad(items, (0, 1), value=1), 0)

    def add_step(self, skipped: Tensor) -> None:
        self.skips += skipped
        self.skips[1:] *= skipped

    def start_epoch(self) -> None:
        self.losses.zero_()
        self.skips[:1].zero_()


class _Statistics:
    """The last finite BatchNorm statistics. They change in the forward pass, before a NaN can be seen."""

    def __init__(self, model: Model) -> None:
        self.live = [buffer for name, buffer in model.named_buffers() if ".running_" in name]
        self.remember()

    def remember(self) -> None:
        self.good = torch.cat(self.live) if self.live else None

    def keep_or_roll_back(self, healthy: Tensor) -> None:
        if self.good is not None:
            now = torch.cat(self.live)
            self.good = torch.where(healthy & now.isfinite().all(), now, self.good)
            torch._foreach_copy_(self.live, self.good.split([len(buffer) for buffer in self.live]))


class Step:
    """Forward, loss and backward; then, unless the batch only accumulates, the optimizer and the average.

    A step with a non-finite gradient changes nothing, under any precision.
    """

    def __init__(
        self,
        model: Model,
        loss: ComputeLoss,
        schedule: Schedule,
        world: World,
        dtype: torch.dtype,
        compile: bool = False,
    ) -> None:
        self.device, self.dtype, self.ranks = world.device, dtype, world.size
        self.model = model.to(self.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.loss, self.schedule = loss, schedule
        self.ema = ModelEma(model, schedule.hyp.ema_decay, schedule.hyp.ema_ramp)
        self.optimizers = build_optimizers(
            model, schedule, torch.bfloat16 if dtype == torch.bfloat16 else torch.float32
        )
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=dtype == torch.float16)
        self.tally = Tally(self.device)
        self._parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self._statistics = _Statistics(model)
        self._score = loss.score
        if compile:  # apart, so that a new number of targets recompiles only the small graph
            model.features = torch.compile(model.features)  # type: ignore[method-assign]
            self._score = torch.compile(loss.score)
        elif self.device.type == "cpu":
            use_cpu_layers(model, dtype)
        self.network: Any = model
        if world.size > 1:
            # Training never reads BatchNorm's statistics, so they need no sharing. torch 2.14 renamed the option.
            renamed = "forward_sync_buffers" in signature(DistributedDataParallel).parameters
            unshared: dict[str, Any] = {"forward_sync_buffers" if renamed else "broadcast_buffers": False}
            self.network = DistributedDataParallel(model, gradient_as_bucket_view=True, **unshared)

    def __call__(self, batch: Batch, number: int, update: bool = True) -> None:
        """Train on the run's `number`-th batch."""
        self.backward(batch, synchronise=update)
        if update:
            self.schedule.apply(self.optimizers, number)
            self.update()

    def backward(self, batch: Batch, synchronise: bool = True) -> None:
        """Add the batch's gradients; with `synchronise`, also sum those of all ranks."""
        images = network_input(batch.images, self.device, self.dtype)
        matches = self.loss.match(self.model.grid_shapes(*images.shape[2:]), len(images), batch.targets, self.device)
        with nullcontext() if synchronise or self.ranks == 1 else self.network.no_sync():
            with nullcontext() if self.dtype == torch.float32 else torch.autocast(self.device.type, self.dtype):
                objectness, matched = self.network(images, cells=matches.cells)
            loss, items = self._score(objectness, matched, matches)
            self.scaler.scale(loss * self.ranks).backward()  # DDP averages, but the loss is a sum over images
        self.tally.add_losses(items)

    @torch.no_grad()
    def update(self) -> None:
        for optimizer in self.optimizers:
            self.scaler.unscale_(optimizer)
        healthy = nn.utils.clip_grad_norm_(self._parameters, MAX_GRADIENT_NORM).isfinite()
        skipped = (~healthy).float()
        for optimizer in self.optimizers:
            optimizer.found_inf = skipped  # type: ignore[attr-defined]  # how a fused optimizer is told to skip
            optimizer.step()
            optimizer.zero_grad()
        self.scaler.update()
        self._statistics.keep_or_roll_back(healthy)
        self.ema.update()
        self.tally.add_step(skipped)

    def state_dict(self) -> dict[str, Any]:
        """Return all state but the average's weights, which are a checkpoint's model."""
        state = {
            "model": dict(self.model.state_dict()),
            "average_updates": self.ema.updates,
            "optimizers": [optimizer.state_dict() for optimizer in self.optimizers],
            "scaler": self.scaler.state_dict(),
            "losses": self.tally.losses,
            "skips": self.tally.skips[:1],
        }
        return tree_map_only(Tensor, Tensor.cpu, state)  # so that a machine with no GPU opens it

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.model.load_state_dict(state["model"])
        self.ema.updates = state["average_updates"]
        for optimizer, saved in zip(self.optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(saved)
        if state["scaler"]:  # empty if the run began on a device that needed no scaling
            self.scaler.load_state_dict(state["scaler"])
        self.tally.losses.copy_(state["losses"])
        self.tally.skips[:1] = state["skips"]
        self._statistics.remember()
