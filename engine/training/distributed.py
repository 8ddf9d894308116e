"""The processes that train together, which are called ranks. With one process, every method is trivial."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import TypeVar, cast

import torch
import torch.distributed as dist
from torch import Tensor, nn

from ...utils.console import quiet
from ...utils.errors import InputError, counted
from ...utils.process import exiting_with_parent, usable_cores
from ..devices import select_devices
from .process_groups import process_groups

Value = TypeVar("Value")

MAIN_RANK = 0
MAX_LOADER_THREADS = 8
LAUNCHER_PID_VARIABLE = "YOLOV3_LAUNCHER_PID"  # `relaunch` sets it for its ranks


@dataclass(frozen=True)
class World:
    """This process's place among the ranks. The leader is rank 0, and a local leader is a machine's first rank."""

    device: torch.device
    rank: int = 0
    size: int = 1
    local_rank: int = 0
    local_size: int = 1
    host_group: "dist.ProcessGroup | None" = None  # gloo, so that exchanging Python values never waits for a GPU

    @property
    def is_main(self) -> bool:
        """Whether this is the rank that writes files."""
        return self.rank == MAIN_RANK

    @property
    def loader_threads(self) -> int:
        """The number of threads with which this rank may read images while its network runs."""
        return min(usable_cores() // (2 * self.local_size), MAX_LOADER_THREADS)

    def gather(self, value: Value) -> list[Value]:
        """Return every rank's value, in rank order."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value, group=self.host_group)
        return values

    def from_leader(self, make: Callable[[], Value]) -> Value:
        """Call `make` on the first rank and give every rank its result."""
        result: list[Value | None] = [None]
        if self.is_main:
            result = [make()]
        if self.size > 1:
            dist.broadcast_object_list(result, src=MAIN_RANK, group=self.host_group)
        return cast(Value, result[0])

    def from_local_leader(self, make: Callable[[], Value]) -> Value:
        """Call `make` on each machine's first rank and give that machine's ranks its result."""
        result = None
        if self.local_rank == 0:
            result = make()
        local_leader = self.rank - self.local_rank
        return cast(Value, self.gather(result)[local_leader])

    def barrier(self) -> None:
        """Wait until every rank has come this far."""
        if self.size > 1:
            dist.barrier(group=self.host_group)

    def all_reduce_max(self, number: int) -> int:
        """Return the highest of the ranks' numbers."""
        if self.size == 1:
            return number
        shared = torch.tensor(number)
        dist.all_reduce(shared, op=dist.ReduceOp.MAX, group=self.host_group)
        return int(shared)

    def copy_from_leader(self, tensors: Iterable[Tensor]) -> None:
        """Overwrite each tensor with the first rank's."""
        if self.size == 1:
            return
        for tensor in tensors:
            dist.broadcast(tensor, src=MAIN_RANK)


def keep_gradient_strides(model: nn.Module) -> None:
    """Give the gradient of each 1x1 kernel the strides of its parameter. No data moves.

    Such a kernel is the same in both memory formats, but DistributedDataParallel compares the strides and warns.
    """
    for parameter in model.parameters():
        if parameter.requires_grad and parameter.shape[2:] == (1, 1):
            parameter.register_hook(partial(_with_strides, strides=parameter.stride()))


def _with_strides(gradient: Tensor, strides: tuple[int, ...]) -> Tensor:
    return gradient.contiguous().as_strided(gradient.shape, strides)


def started_as_rank() -> bool:
    """Return whether torchrun or `relaunch` started this process."""
    return "LOCAL_RANK" in os.environ and "WORLD_SIZE" in os.environ


@contextmanager
def join_world(request: str) -> Iterator[World]:
    """Take this process's device from `--device`, and join the other ranks if there are any.

    The current CUDA device, the process groups and the log level are put back at the end, also after an error.
    """
    if not started_as_rank() or int(os.environ["WORLD_SIZE"]) == 1:
        device = select_devices(request)[0]
        with _as_current(device):
            yield World(device)
        return

    rank = int(os.environ["RANK"])
    size = int(os.environ["WORLD_SIZE"])
    local_rank = int(os.environ["LOCAL_RANK"])
    local_size = int(os.environ["LOCAL_WORLD_SIZE"])
    device = _device_of_rank(request, local_rank, local_size)
    with (
        _exiting_with_launcher(),
        _as_current(device),
        process_groups(device, rank, size, several_machines=size > local_size) as host_group,
        quiet(rank != MAIN_RANK, logging.ERROR),
    ):
        yield World(device, rank, size, local_rank, local_size, host_group)


def _exiting_with_launcher() -> AbstractContextManager[None]:
    if LAUNCHER_PID_VARIABLE in os.environ:
        return exiting_with_parent(int(os.environ[LAUNCHER_PID_VARIABLE]))
    if "TORCHELASTIC_RUN_ID" in os.environ:
        return exiting_with_parent(os.getppid())
    return nullcontext()  # the ranks were started by hand, perhaps from a shell that they should outlive


def _as_current(device: torch.device) -> AbstractContextManager[object]:
    if device.type == "cuda":
        return torch.cuda.device(device)
    return nullcontext()


def _device_of_rank(request: str, local_rank: int, local_size: int) -> torch.device:
    devices = select_devices(request)
    if devices[0].type != "cuda":
        return devices[0]
    if not request:
        devices = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    if len(devices) < local_size:
        raise InputError(
            f"torchrun started {local_size} processes on this machine, which has {counted(len(devices), 'device')} "
            "for them. Lower `--nproc-per-node`"
        )
    return devices[local_rank]
