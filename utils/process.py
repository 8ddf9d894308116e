"""This process's cores, and settings that speed it up for as long as it lasts. Nothing here loads torch."""

import ctypes
import gc
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Keep the garbage collector off what is imported inside, now and at exit: over a quarter of `import torch`.

    This lasts for the whole process, so it is for a script's `main` and not for library calls.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def reuse_freed_memory() -> None:
    """Stop glibc from returning each large tensor to the kernel: its page faults take a quarter of a network's time."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
