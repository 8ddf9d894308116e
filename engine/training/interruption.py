"""Stopping on SIGTERM or Ctrl-C at a point where the run can be saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType


@dataclass
class StopRequest:
    alone: bool
    signal_number: int = 0

    def note(self, number: int, _: FrameType | None) -> None:
        # torchrun passes a terminal's Ctrl-C on a second time, so only a lone process may take that as impatience.
        if number == self.signal_number == signal.SIGINT and self.alone:
            raise KeyboardInterrupt
        self.signal_number = number


@contextmanager
def deferred_signals(alone: bool) -> Iterator[StopRequest]:
    """Note SIGINT and SIGTERM instead of dying of them. Only the main thread can."""
    request = StopRequest(alone)
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, request.note) for number in numbers}
    try:
        yield request
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def stopped_by(number: int) -> BaseException:
    """Return what to raise once a signal has been dealt with: the process then exits as if it had died of it."""
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
