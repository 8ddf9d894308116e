"""`--device 0,1`: running the same options again under torchrun, and the notes that its ranks leave for later."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from ...utils.errors import InputError
from ...utils.files import write_text
from ...utils.process import usable_cores
from ..options.base import flag
from ..options.train import TrainOptions
from .interruption import deferred_signals, stopped_by

TRAIN_SCRIPT = Path(__file__).parents[2] / "train.py"
POLL_SECONDS = 0.1
FOLDER_SUFFIX = ".folder"
ERROR_SUFFIX = ".error"

_run_numbers = count()


@dataclass(frozen=True)
class JobNotes:
    """A run's files in torchrun's log folder, which lasts across the job's restarts and no longer.

    A restarted rank learns from them which run to continue, and `relaunch` learns how the run ended.
    """

    stem: Path

    @classmethod
    def for_next_run(cls) -> "JobNotes | None":
        """Return None outside torchrun. A script may train several times, so each call has notes of its own."""
        error_file = os.environ.get("TORCHELASTIC_ERROR_FILE")  # LOGS/attempt_N/RANK/error.json
        if not error_file:
            return None
        logs = Path(error_file).parents[2]
        return cls(logs / f"yolov3-run-{next(_run_numbers)}")

    def read_folder(self) -> Path | None:
        """Return the run folder that an earlier attempt opened, if there was one."""
        note = self.stem.with_suffix(FOLDER_SUFFIX)
        if not note.exists():
            return None
        return Path(note.read_text(encoding="utf-8"))

    def write_folder(self, folder: Path) -> None:
        write_text(self.stem.with_suffix(FOLDER_SUFFIX), str(folder.resolve()))

    def write_error(self, error: InputError) -> None:
        write_text(self.stem.with_suffix(ERROR_SUFFIX), str(error))


def relaunch(options: TrainOptions, processes: int) -> Path:
    """Run the same options in several processes on this machine, and return the run's folder."""
    with tempfile.TemporaryDirectory() as logs:
        command = [
            sys.executable,
            "-m",
            "torch.distributed.run",
            "--nnodes=1",
            f"--nproc-per-node={processes}",
            f"--log-dir={logs}",
            "--rdzv-backend=c10d",
            "--rdzv-endpoint=127.0.0.1:0",
            "--local-addr=127.0.0.1",
            "--",
            str(TRAIN_SCRIPT),
            *as_arguments(options),
        ]
        threads_per_rank = max(usable_cores() // processes, 1)
        environment = {"OMP_NUM_THREADS": str(threads_per_rank), **os.environ}
        exit_code = _run_passing_signals(command, environment)
        if exit_code == 0:
            return Path(_read_note(Path(logs), FOLDER_SUFFIX))
        if mistake := _read_note(Path(logs), ERROR_SUFFIX):
            raise InputError(mistake)
        raise ChildProcessError("a training process failed; its own message is the first one above")


def as_arguments(options: TrainOptions) -> list[str]:
    """Return the command-line arguments that give the same options."""
    arguments = []
    for name in sorted(options.given):
        value = getattr(options, name)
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


def _run_passing_signals(command: list[str], environment: dict[str, str]) -> int:
    """Return the command's exit code. If this process is told to stop, the command gets the time to save first."""
    with deferred_signals(alone=False) as stop:
        child = subprocess.Popen(command, env=environment)
        while child.poll() is None and not stop.signal_number:
            time.sleep(POLL_SECONDS)
        child.terminate()
        child.wait()
    if stop.signal_number:
        raise stopped_by(stop.signal_number)
    return child.returncode


def _read_note(logs: Path, suffix: str) -> str:
    """Return the text of the job's note of this kind, or "" if the ranks left none."""
    for note in logs.glob(f"*/*{suffix}"):
        return note.read_text(encoding="utf-8")
    return ""
