"""Read many small files in order, as fast as the storage allows."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from ...utils.console import progress
from ...utils.errors import InputError

Result = TypeVar("Result")

_CHUNK_FILES = 256
_THREADS = 16
# Ratios of wall time to CPU time. Threads hide waits, so a lower one keeps them going.
_RATIO_TO_START_THREADS = 4
_RATIO_TO_KEEP_THREADS = 2
_SHORTEST_CPU_SECONDS = 1e-3


def map_files(read: Callable[[str], Result], files: Sequence[str], title: str) -> Iterator[Result]:
    """Yield `read(file)` for each file.

    Threads hide the waits of a cold disk or a network share, but only fight over the interpreter when the files are in
    memory. So they take over once a chunk has spent most of its time waiting.
    """
    use_threads = False
    with progress(total=len(files), desc=title, unit=" files") as bar, ThreadPoolExecutor(_THREADS) as pool:
        for start in range(0, len(files), _CHUNK_FILES):
            chunk = files[start : start + _CHUNK_FILES]
            wall_start = time.perf_counter()
            cpu_start = time.process_time()
            if use_threads:
                results = list(pool.map(read, chunk))
                threshold = _RATIO_TO_KEEP_THREADS
            else:
                results = list(map(read, chunk))
                threshold = _RATIO_TO_START_THREADS
            wall_seconds = time.perf_counter() - wall_start
            cpu_seconds = max(time.process_time() - cpu_start, _SHORTEST_CPU_SECONDS)
            use_threads = wall_seconds / cpu_seconds > threshold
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
