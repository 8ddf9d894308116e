"""Running a converter in a process of its own, so that its messages, settings and crashes stay out of ours."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from ...utils.errors import InputError
from .exported import last_line

# The first pickle is the parent's sys.path, without which the second could not be read.
CALL_FROM_STDIN = "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); pickle.load(sys.stdin.buffer)()"


def run_converter(name: str, command: Sequence[str], folder: Path, stdin: bytes = b"") -> None:
    """Run a program in a folder. If it fails, raise an InputError with the last line that it printed."""
    result = subprocess.run(command, cwd=folder, input=stdin, capture_output=True)
    if result.returncode < 0:
        raise InputError(f"{name} was ended by signal {-result.returncode}. It may have lacked memory or disk space")
    if result.returncode > 0:
        reason = last_line(result.stderr.decode(errors="replace"))
        raise InputError(f"{name} failed, so nothing was saved: {reason}")


def call_converter(name: str, call: Callable[[], None], folder: Path) -> None:
    """Make a call that can be pickled, in a new Python that works in a folder.

    Unlike multiprocessing, this does not run the user's script a second time.
    """
    search_path = [os.path.abspath(entry) for entry in sys.path]
    stdin = pickle.dumps(search_path) + pickle.dumps(call)
    run_converter(name, [sys.executable, "-c", CALL_FROM_STDIN], folder, stdin)
