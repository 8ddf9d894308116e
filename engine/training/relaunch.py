"""`--device 0,1`: running the same options again in one process per device, and the notes that those ranks leave.

The ranks get the environment variables that torchrun would give them. torchrun itself is not used here, because it
overrides nohup, adds a traceback to every failure, and does not start with torch's builds for Windows.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from ...utils.errors import InputError
from ...utils.files import write_text
from ...utils.process import usable_cores
from ..options.base import flag
from ..options.command import EXIT_INPUT_ERROR
from ..options.train import TrainOptions
from .distributed import LAUNCHER_PID_VARIABLE
from .interruption import SIGNAL_EXIT_BASE, StopRequest, deferred_signals, stopped_by
from .process_groups import JOB_FOLDER_VARIABLE

TRAIN_SCRIPT = Path(__file__).parents[2] / "train.py"
POLL_SECONDS = 0.1
GRACE_SECONDS = 30  # from the first rank's failure until the others are killed
FOLDER_NOTE = "folder.txt"
ERROR_NOTE = "error.txt"

_run_numbers = count()


@dataclass(frozen=True)
class JobNotes:
    """A file that names a job's run folder: for `relaunch`, and for the ranks after torchrun has restarted them."""

    file: Path

    @classmethod
    def for_next_run(cls) -> "JobNotes | None":
        """Return None outside a job. A script under torchrun may train several times, so each call has its own."""
        if job_folder := os.environ.get(JOB_FOLDER_VARIABLE):
            return cls(Path(job_folder, FOLDER_NOTE))
        error_file = os.environ.get("TORCHELASTIC_ERROR_FILE")  # LOGS/attempt_N/RANK/error.json
        if not error_file:
            return None
        logs = Path(error_file).parents[2]  # it lasts across the job's restarts, and no longer
        return cls(logs / f"yolov3-run-{next(_run_numbers)}.txt")

    def read_folder(self) -> Path | None:
        """Return the run folder that the job has opened, if it has."""
        if not self.file.exists():
            return None
        return Path(self.file.read_text(encoding="utf-8"))

    def write_folder(self, folder: Path) -> None:
        write_text(self.file, str(folder.resolve()))


@contextmanager
def reporting_to_launcher() -> Iterator[None]:
    """In a rank of `relaunch`, leave a user's mistake to the launcher, so that it is reported once."""
    job_folder = os.environ.get(JOB_FOLDER_VARIABLE)
    if not job_folder:
        yield
        return
    note = Path(job_folder, ERROR_NOTE)
    try:
        yield
    except InputError as error:
        write_text(note, str(error))
        raise SystemExit(EXIT_INPUT_ERROR) from None
    except RuntimeError:
        if note.exists():  # this rank has only lost its connection to the one that found the mistake
            raise SystemExit(EXIT_INPUT_ERROR) from None
        raise


def relaunch(options: TrainOptions, processes: int) -> Path:
    """Run the same options in several processes on this machine, and return the run's folder."""
    command = [sys.executable, str(TRAIN_SCRIPT), *as_arguments(options)]
    with tempfile.TemporaryDirectory(prefix="yolov3-") as job_folder, deferred_signals(alone=False) as stop:
        ranks: list[subprocess.Popen[bytes]] = []
        try:
            for rank in range(processes):
                ranks.append(subprocess.Popen(command, env=_environment(rank, processes, job_folder)))
            exit_code = _wait(ranks, stop)
        finally:
            for process in ranks:
                process.kill()
                process.wait()

        if stop.signal_number:
            raise stopped_by(stop.signal_number)
        if exit_code:
            raise _failure(exit_code, Path(job_folder, ERROR_NOTE))
        return Path(Path(job_folder, FOLDER_NOTE).read_text(encoding="utf-8"))


def as_arguments(options: TrainOptions) -> list[str]:
    """Return the command-line arguments that give the same options."""
    arguments = []
    negatable = {declared.name for declared in options.declarations() if declared.optional}
    for name in sorted(options.given):
        value = getattr(options, name)
        if value is False and name in negatable:
            arguments.append(flag(f"no_{name}"))
        if value is None or value is False:
            continue
        if value is True:
            arguments.append(flag(name))
        elif isinstance(value, list):
            arguments.append(flag(name))
            arguments.extend(str(item) for item in value)
        else:
            arguments.append(f"{flag(name)}={value}")
    return arguments


def _environment(rank: int, processes: int, job_folder: str) -> dict[str, str]:
    threads = max(usable_cores() // processes, 1)
    return {
        "OMP_NUM_THREADS": str(threads),
        **os.environ,
        "RANK": str(rank),
        "LOCAL_RANK": str(rank),
        "WORLD_SIZE": str(processes),
        "LOCAL_WORLD_SIZE": str(processes),
        JOB_FOLDER_VARIABLE: job_folder,
        LAUNCHER_PID_VARIABLE: str(os.getpid()),
    }


def _wait(ranks: list["subprocess.Popen[bytes]"], stop: StopRequest) -> int:
    """Wait for the ranks, and return the exit code of the first that failed, or 0. They get any request to stop."""
    first_failure = 0
    deadline = float("inf")
    must_pass_signal = sys.platform != "win32"  # there the console itself gives Ctrl-C to every process
    while time.monotonic() < deadline:
        exit_codes = [process.poll() for process in ranks]
        failures = [code for code in exit_codes if code]
        if failures and not first_failure:
            first_failure = min(failures)  # death by a signal, which is negative, explains the others
            deadline = time.monotonic() + GRACE_SECONDS
        if None not in exit_codes:
            break
        if stop.signal_number and must_pass_signal:
            must_pass_signal = False
            for process in ranks:
                process.send_signal(stop.signal_number)
        time.sleep(POLL_SECONDS)
    return first_failure


def _failure(exit_code: int, error_note: Path) -> BaseException:
    if error_note.exists():
        return InputError(error_note.read_text(encoding="utf-8"))
    if exit_code < 0:
        cause = signal.strsignal(-exit_code)
        return ChildProcessError(f"a training process was ended by the system ({cause}), often for lack of memory")
    if exit_code - SIGNAL_EXIT_BASE in signal.valid_signals():  # one rank was told to stop, and all have saved
        return stopped_by(exit_code - SIGNAL_EXIT_BASE)
    return ChildProcessError("a training process failed; its own message is the first one above")
