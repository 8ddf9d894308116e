"""Messages and progress bars. `logging.getLogger("yolov3").setLevel("WARNING")` quietens both."""

import logging
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import cache
from typing import Any, TextIO, cast

from tqdm import tqdm

TERMINAL_REDRAW_SECONDS = 0.25
LOG_FILE_REDRAW_SECONDS = 10


class _ClosableStream:
    """stdout or stderr, whose output is dropped once its pipe or terminal has closed. The work then goes on."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        with self._dropping_output():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._dropping_output():
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __eq__(self, other: object) -> bool:
        """tqdm compares streams to find the bars that a message must go above."""
        return other is self or self._stream == other

    def __hash__(self) -> int:
        return hash(self._stream)

    @contextmanager
    def _dropping_output(self) -> Iterator[None]:
        try:
            yield
        except BlockingIOError:  # the reader is only slow
            pass
        except OSError:
            # What stays in the stream's buffer would fail every later flush: tqdm's, a fork's and the one at exit.
            with suppress(OSError, ValueError), open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())


def _closable(stream: TextIO | None) -> TextIO:
    if stream is None or getattr(stream, "closed", False):  # None in a process that was started without it
        stream = _null_stream()
    return cast(TextIO, _ClosableStream(stream))


@cache
def _null_stream() -> TextIO:
    return open(os.devnull, "w", encoding="utf-8")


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
        stream = _closable(stream)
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
    """Take over the console for a command.

    Messages keep our own form, whatever an imported package does to the root logger, and no package's printing fails
    on a closed pipe.
    """
    before, log.propagate = log.propagate, False
    stdout = _closable(sys.stdout)
    stderr = _closable(sys.stderr)
    try:
        with redirect_stdout(stdout), redirect_stderr(stderr):
            yield
    finally:
        stdout.flush()
        stderr.flush()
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
    stream = _closable(sys.stderr)
    redraw_seconds = TERMINAL_REDRAW_SECONDS if stream.isatty() else LOG_FILE_REDRAW_SECONDS
    defaults: dict[str, Any] = {"leave": False, "mininterval": redraw_seconds, "delay": redraw_seconds}
    return tqdm(
        items, file=stream, disable=not log.isEnabledFor(logging.INFO), dynamic_ncols=True, **(defaults | options)
    )
