"""Stopping on Ctrl-C, SIGTERM or SIGHUP at a point where the run can be saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType

from ...utils.process import termination_signals

SIGNAL_EXIT_BASE = 128  # a shell reports death by signal N as exit code 128 + N


@dataclass
class StopRequest:
    """The signal that has asked the run to stop; 0 until one does."""

    alone: bool  # whether this is the run's only process
    signal_number: int = 0

    def handle(self, number: int, _frame: FrameType | None) -> None:
        second_ctrl_c = number == signal.SIGINT and self.signal_number == signal.SIGINT
        # A launcher passes a terminal's Ctrl-C on a second time, so only a lone process may take that as "stop now".
        if second_ctrl_c and self.alone:
            raise KeyboardInterrupt
        self.signal_number = number


@contextmanager
def deferred_signals(alone: bool) -> Iterator[StopRequest]:
    """Record the stop signals instead of dying of them. Outside the main thread, which cannot, this does nothing."""
    request = StopRequest(alone)
    previous_handlers = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, *termination_signals()):
            previous_handlers[number] = signal.signal(number, request.handle)
    try:
        yield request
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def stopped_by(number: int) -> BaseException:
    """Return what to raise once a signal has been dealt with: the process then exits as if it had died of it."""
    if number == signal.SIGINT:
        return KeyboardInterrupt()
    return SystemExit(SIGNAL_EXIT_BASE + number)
