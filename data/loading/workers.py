"""The life of the loader's worker processes: how they start and end, and what is said when one dies."""

import multiprocessing
import os
import re
import signal
import sys
import threading
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import cv2
from torch.utils.data import DataLoader

from ...utils.torch_private import shutdown_workers

# These reach every process of a job, and the trainer needs its workers until it has saved. Windows has no SIGHUP.
IGNORED_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")
_TORCHS_WORDS_FOR_DEATH = re.compile(r"DataLoader worker \(pid|Pin memory thread exited")


def start_worker(_worker_id: int) -> None:
    """Set up a new worker, from inside it."""
    cv2.setNumThreads(0)
    for name in IGNORED_SIGNALS:
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    threading.Thread(target=_exit_with_trainer, daemon=True).start()


def _exit_with_trainer() -> None:
    """torch's own watch takes seconds, and then waits for ever to send a batch that nobody will read."""
    trainer = multiprocessing.parent_process()
    if trainer:
        trainer.join()
        os._exit(0)


def results_of(loader: DataLoader) -> Generator[Any, None, None]:
    """Start the loader's workers and yield what they make. Close the generator to end them."""
    earlier_children = set(multiprocessing.active_children())
    with _hidden_main_module():
        results = iter(loader)
    workers = set(multiprocessing.active_children()) - earlier_children
    try:
        yield from results
    except (ConnectionError, EOFError) as error:  # shared memory is handed over through a socket of the worker's
        raise _death(error) from error
    finally:
        try:
            shutdown_workers(results)
        except BaseException:  # news of a dead worker can interrupt it, and the others ignore SIGTERM at exit
            for worker in workers:
                worker.kill()
            raise


@contextmanager
def _hidden_main_module() -> Iterator[None]:
    """A worker that is not forked would run the user's script again, unless it has a `__main__` guard.

    Workers need nothing from that script, so they are started as if there were none.
    """
    if multiprocessing.get_start_method() == "fork":
        yield
        return
    main_module = sys.modules["__main__"]
    sys.modules["__main__"] = ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main_module


@contextmanager
def explained_worker_death() -> Iterator[None]:
    """torch reports a dead worker from a signal handler, so its error can come from any line of a run."""
    try:
        yield
    except RuntimeError as error:
        if _TORCHS_WORDS_FOR_DEATH.match(str(error)):
            raise _death(error) from error
        raise


def _death(error: Exception) -> ChildProcessError:
    cause = str(error).strip().rstrip(".") or "its connection closed"
    return ChildProcessError(
        f"a loader worker died, often for lack of memory: {cause}. Continue with --resume, perhaps with fewer --workers"
    )
