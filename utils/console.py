"""Messages and progress bars. `logging.getLogger("yolov3").setLevel("WARNING")` quietens both."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        plain = record.levelno < logging.WARNING
        stream, prefix = (sys.stdout, "") if plain else (sys.stderr, f"{record.levelname.lower()}: ")
        encoding = getattr(stream, "encoding", None) or "utf-8"  # a class name must not stop a run that logs to a file
        tqdm.write(prefix + record.getMessage().encode(encoding, "backslashreplace").decode(encoding), file=stream)
        stream.flush()


log = logging.getLogger("yolov3")
if not log.handlers:
    log.addHandler(_AboveProgressBars())
    log.setLevel(log.level or logging.INFO)
    log.propagate = False


@contextmanager
def quiet(enabled: bool = True, lowest_shown: int = logging.ERROR) -> Iterator[None]:
    """Show only the graver messages for a while."""
    level = log.level
    log.setLevel(lowest_shown if enabled else level)
    try:
        yield
    finally:
        log.setLevel(level)


def progress(items: Any = None, **options: Any) -> tqdm:
    """Return a tqdm bar that leaves nothing behind, and redraws seldom when it goes to a log file."""
    redraw_seconds = 0.25 if sys.stderr.isatty() else 10
    defaults: dict[str, Any] = {"leave": False, "mininterval": redraw_seconds, "delay": redraw_seconds}
    return tqdm(items, disable=not log.isEnabledFor(logging.INFO), dynamic_ncols=True, **(defaults | options))
