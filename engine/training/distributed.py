"""The processes that train together under torchrun. With one process, every method is trivial."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from ...utils.console import log
from ...utils.errors import InputError
from ..devices import select_devices

Value = TypeVar("Value")

# A rank may spend hours on a download. A dead one does not need the timeout: its connections close.
TIMEOUT = timedelta(hours=12)


@dataclass(frozen=True)
class World:
    device: torch.device
    rank: int = 0
    size: int = 1
    local_rank: int = 0
    local_size: int = 1
    host_group: Any = None  # gloo, so that agreeing on something never waits for a GPU

    @property
    def is_main(self) -> bool:
        """Whether this is the rank that writes files."""
        return self.rank == 0

    def gather(self, value: Value) -> list[Value]:
        """Return every rank's value, in rank order."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value, self.host_group)
        return values

    def from_leader(self, make: Callable[[], Value]) -> Value:
        """Call `make` on the first rank and give every rank its result."""
        box: list[Any] = [make() if self.is_main else None]
        if self.size > 1:
            dist.broadcast_object_list(box, 0, self.host_group)
        return box[0]

    def from_local_leader(self, make: Callable[[], Value]) -> Value:
        """Call `make` on each machine's first rank and give that machine's ranks its result."""
        values: list[Any] = self.gather(make() if self.local_rank == 0 else None)
        return values[self.rank - self.local_rank]

    def barrier(self) -> None:
        """Wait until every rank has come this far."""
        if self.size > 1:
            dist.barrier(self.host_group)

    def all_reduce_max(self, number: int) -> int:
        """Return the highest of the ranks' numbers."""
        if self.size == 1:
            return number
        shared = torch.tensor(number)
        dist.all_reduce(shared, dist.ReduceOp.MAX, self.host_group)
        return int(shared)

    def copy_from_leader(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors if self.size > 1 else ():
            dist.broadcast(tensor, 0)


def under_torchrun() -> bool:
    return "LOCAL_RANK" in os.environ and "WORLD_SIZE" in os.environ


@contextmanager
def join_world(request: str) -> Iterator[World]:
    """Take this process's device from `--device`, and join the other ranks if torchrun started any."""
    devices = select_devices(request)
    size = int(os.environ["WORLD_SIZE"]) if under_torchrun() else 1
    if size == 1:
        with torch.cuda.device(devices[0] if devices[0].type == "cuda" else -1):
            yield World(devices[0])
        return

    rank, local_rank, local_size = (int(os.environ[key]) for key in ("RANK", "LOCAL_RANK", "LOCAL_WORLD_SIZE"))
    device = devices[0]
    if device.type == "cuda":
        devices = devices if request else [torch.device("cuda", i) for i in range(torch.cuda.device_count())]
        if len(devices) < local_size:
            raise InputError(f"torchrun started {local_size} processes here, but there are only {len(devices)} devices")
        device = devices[local_rank]
        torch.cuda.set_device(device)
    # torchrun's store outlives a restart, and with it the addresses of the ranks that died.
    store = next(dist.rendezvous("env://", rank, size, timeout=TIMEOUT))[0]
    store = dist.PrefixStore(f"attempt{_agree_on_attempt(store, size)}", store)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", None, TIMEOUT, size, rank, store)
    if rank:
        log.setLevel("ERROR")
    yield World(device, rank, size, local_rank, local_size, dist.new_group(backend="gloo", timeout=TIMEOUT))
    dist.destroy_process_group()


def _agree_on_attempt(store: Any, size: int) -> int:
    """Return a number that this attempt's ranks share and no earlier attempt had. Machines count restarts apart."""
    return (store.add("yolov3/arrivals", 1) - 1) // size
