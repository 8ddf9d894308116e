"""Messages and progress bars. `logging.getLogger("yolov3").setLevel("WARNING")` quietens both."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

TERMINAL_REDRAW_SECONDS = 0.25
LOG_FILE_REDRAW_SECONDS = 10


class _ConsoleHandler(logging.Handler):
    """Prints above any progress bar. Records also reach a host program's handlers, and none is printed twice."""

    def emit(self, record: logging.LogRecord) -> None:
        if _host_prints(record):
            return
        text, stream = record.getMessage(), sys.stdout
        if record.levelno >= logging.WARNING:
            text, stream = f"{record.levelname.lower()}: {text}", sys.stderr
        encoding = getattr(stream, "encoding", None) or "utf-8"
        printable = text.encode(encoding, "backslashreplace").decode(encoding)  # a class name must not stop a run
        tqdm.write(printable, file=stream)
        stream.flush()


def _host_prints(record: logging.LogRecord) -> bool:
    """Return whether a handler of the root logger will write this record to the console."""
    if not log.propagate:
        return False
    return any(
        getattr(handler, "stream", None) in (sys.stdout, sys.stderr) and record.levelno >= handler.level
        for handler in logging.root.handlers
    )


log = logging.getLogger("yolov3")
if not log.handlers:
    log.addHandler(_ConsoleHandler())
    log.setLevel(log.level or logging.INFO)


@contextmanager
def own_console() -> Iterator[None]:
    """Print messages in our own form for a while, whatever an imported package does to the root logger."""
    before, log.propagate = log.propagate, False
    try:
        yield
    finally:
        log.propagate = before


@contextmanager
def quiet(enabled: bool = True, lowest_shown: int = logging.ERROR) -> Iterator[None]:
    """Show only the more serious messages for a while."""
    level = log.level
    log.setLevel(lowest_shown if enabled else level)
    try:
        yield
    finally:
        log.setLevel(level)


def progress(items: Iterable[Any] | None = None, **options: Any) -> tqdm:
    """Return a tqdm bar that leaves nothing behind, and redraws seldom when it goes to a log file."""
    redraw_seconds = TERMINAL_REDRAW_SECONDS if sys.stderr.isatty() else LOG_FILE_REDRAW_SECONDS
    defaults: dict[str, Any] = {"leave": False, "mininterval": redraw_seconds, "delay": redraw_seconds}
    return tqdm(items, disable=not log.isEnabledFor(logging.INFO), dynamic_ncols=True, **(defaults | options))
