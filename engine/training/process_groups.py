"""How the ranks find each other. There are two process groups: one for gradients, and one for the hosts' own values."""

import ipaddress
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import cast

import psutil
import torch
import torch.distributed as dist

from ...utils.process import variable_set

JOB_FOLDER_VARIABLE = "YOLOV3_JOB_FOLDER"  # `relaunch` sets it for its ranks, which meet in a file there
GLOO_INTERFACE_VARIABLE = "GLOO_SOCKET_IFNAME"
# The ranks wait in the host group while one of them downloads, scans or runs a callback, which may take hours.
# A dead rank does not need this timeout: its connections close.
HOST_TIMEOUT = timedelta(hours=12)
# They meet in the host group after every step, so a long wait for gradients is a hang. torch.compile takes minutes.
NCCL_TIMEOUT = timedelta(minutes=30)
LOOPBACK = "127.0.0.1"
ANY_PORT = 9


@contextmanager
def process_groups(device: torch.device, rank: int, size: int, several_machines: bool) -> Iterator["dist.ProcessGroup"]:
    """Provide the default process group, and yield the host group. A default group of the caller's is used and kept."""
    with ExitStack() as stack:
        if not dist.is_initialized():
            store = _fresh_store(rank, size)
            if several_machines:
                stack.enter_context(_gloo_interface(reachable_interface(store, rank, size)))
            stack.enter_context(_default_group(gradient_backend(device), store, rank, size))
        host_group = cast(dist.ProcessGroup, dist.new_group(backend="gloo", timeout=HOST_TIMEOUT))
        stack.callback(dist.destroy_process_group, host_group)
        yield host_group


def gradient_backend(device: torch.device) -> str:
    """Return "nccl" for GPUs, or "gloo" for CPUs and where torch has no NCCL, as on Windows."""
    if device.type == "cuda" and dist.is_nccl_available():
        return "nccl"
    return "gloo"


@contextmanager
def _default_group(backend: str, store: "dist.Store", rank: int, size: int) -> Iterator[None]:
    timeout = NCCL_TIMEOUT if backend == "nccl" else HOST_TIMEOUT
    excepthook = sys.excepthook  # init_process_group wraps it
    dist.init_process_group(backend, timeout=timeout, world_size=size, rank=rank, store=store)
    try:
        yield
    except BaseException:
        if backend == "nccl":  # an orderly shutdown would wait for ranks that may never come
            cast(dist.ProcessGroup, dist.group.WORLD).abort()
        raise
    finally:
        dist.destroy_process_group()
        sys.excepthook = excepthook


def _fresh_store(rank: int, size: int) -> "dist.Store":
    """Return an empty key-value store that all ranks share."""
    if job_folder := os.environ.get(JOB_FOLDER_VARIABLE):
        return dist.FileStore(os.path.join(job_folder, "store"), size)
    # torchrun's store outlives a restart, and keeps the addresses of the ranks that died.
    store, _, _ = next(dist.rendezvous("env://", rank, size, timeout=HOST_TIMEOUT))
    # Machines count their restarts separately, so the attempt's number comes from counting the ranks that arrive.
    earlier_arrivals = store.add("yolov3/arrivals", 1) - 1
    attempt = earlier_arrivals // size
    return dist.PrefixStore(f"attempt{attempt}", store)


def reachable_interface(store: "dist.Store", rank: int, size: int) -> str | None:
    """Return the network interface that leads to the other machines, or None if gloo needs no help to find it.

    gloo announces the address of the host's name, which Debian and Ubuntu resolve to loopback. Every rank calls this.
    """
    address = _local_address_towards(os.environ["MASTER_ADDR"])
    store.set(f"address/{rank}", address)
    if GLOO_INTERFACE_VARIABLE in os.environ or not _is_loopback(_address_of_host_name()):
        return None
    if _is_loopback(address):  # this is the first machine, and MASTER_ADDR is its own name
        others = [store.get(f"address/{other}").decode() for other in range(size)]
        remote = [other for other in others if not _is_loopback(other)]
        if not remote:
            return None
        address = _local_address_towards(remote[0])
    for interface, entries in psutil.net_if_addrs().items():
        if any(entry.address == address for entry in entries):
            return interface
    return None


def _local_address_towards(host: str) -> str:
    """Return the address that this machine would send from. Connecting a UDP socket sends nothing."""
    family, kind, _, _, destination = socket.getaddrinfo(host, ANY_PORT, type=socket.SOCK_DGRAM)[0]
    try:
        with socket.socket(family, kind) as probe:
            probe.connect(destination)
            return probe.getsockname()[0]
    except OSError:  # there is no route for this family of addresses
        return LOOPBACK


def _address_of_host_name() -> str:
    try:
        return socket.gethostbyname(socket.gethostname())
    except OSError:
        return LOOPBACK  # which gloo also falls back to


def _is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback


@contextmanager
def _gloo_interface(interface: str | None) -> Iterator[None]:
    if interface is None:
        yield
        return
    with variable_set(GLOO_INTERFACE_VARIABLE, interface):
        yield
