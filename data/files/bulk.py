"""Read many small files in order, as fast as the storage allows."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from ...utils.console import progress
from ...utils.errors import InputError

Result = TypeVar("Result")

_CHUNK = 256
_THREADS = 16
_WAITING_RATIO = 4  # of wall time to CPU time


def map_files(read: Callable[[str], Result], files: Sequence[str], title: str) -> Iterator[Result]:
    """Yield `read(file)` for each file.

    Threads hide the waits of a cold disk or a network share, but only fight over the interpreter when the files are in
    memory. So they take over once a chunk has spent most of its time waiting.
    """
    waiting = False
    with progress(total=len(files), desc=title, unit=" files") as bar, ThreadPoolExecutor(_THREADS) as pool:
        for start in range(0, len(files), _CHUNK):
            wall, cpu = time.perf_counter(), time.process_time()
            results = list((pool.map if waiting else map)(read, files[start : start + _CHUNK]))
            ratio = (time.perf_counter() - wall) / max(time.process_time() - cpu, 1e-3)
            waiting = ratio > (_WAITING_RATIO / 2 if waiting else _WAITING_RATIO)
            yield from results
            bar.update(len(results))


def or_error(read: Callable[[str], Result]) -> Callable[[str], Result | InputError]:
    """Make `read` return its InputError, so that one bad file does not hide the others."""

    def attempt(file: str) -> Result | InputError:
        try:
            return read(file)
        except InputError as error:
            return error

    return attempt
