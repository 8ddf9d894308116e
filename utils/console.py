"""Messages and progress bars. `logging.getLogger("yolov3").setLevel("WARNING")` quietens both."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno < logging.WARNING:
            tqdm.write(record.getMessage(), file=sys.stdout)
            sys.stdout.flush()
        else:
            tqdm.write(f"{record.levelname.lower()}: {record.getMessage()}", file=sys.stderr)


log = logging.getLogger("yolov3")
if not log.handlers:
    log.addHandler(_AboveProgressBars())
    log.setLevel(log.level or logging.INFO)
    log.propagate = False


@contextmanager
def quiet(enabled: bool = True) -> Iterator[None]:
    """Show only errors for a while."""
    level = log.level
    log.setLevel(logging.ERROR if enabled else level)
    try:
        yield
    finally:
        log.setLevel(level)


def progress(items: Iterable[Any] | None = None, **options: Any) -> tqdm:
    """Return a tqdm bar that leaves nothing behind, and redraws seldom when it goes to a log file."""
    redraw_seconds = 0.25 if sys.stderr.isatty() else 10
    defaults = {"leave": False, "dynamic_ncols": True, "mininterval": redraw_seconds, "delay": redraw_seconds}
    return tqdm(items, disable=not log.isEnabledFor(logging.INFO), **(defaults | options))
