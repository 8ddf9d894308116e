"""Starting a run: afresh or resumed, in this process or as several, with failures put into words."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import yaml

from ...utils.console import log
from ...utils.errors import InputError
from ...utils.files import write_text
from ...utils.process import reuse_freed_memory, usable_cores
from ..devices import cudnn_tuning, explained_out_of_memory, select_devices
from ..options.base import flag
from ..options.train import TrainOptions
from ..runs import create_run_folder
from ..weights.checkpoint import read_checkpoint
from . import resuming
from .distributed import World, join_world, under_torchrun
from .interruption import deferred_signals, stopped_by
from .preparation import Setup, prepare
from .reporting import Callback
from .trainer import Trainer


@dataclass(frozen=True)
class TrainResult:
    folder: Path

    @property
    def best(self) -> Path:
        return self.folder / "weights" / "best.pt"

    @property
    def last(self) -> Path:
        return self.folder / "weights" / "last.pt"

    @property
    def metrics(self) -> dict[str, Any]:
        """The best epoch's scores, with the keys of metrics.json."""
        return read_checkpoint(self.best)["run"]["metrics"]


def launch(options: TrainOptions, callback: Callback | None = None) -> TrainResult:
    devices = select_devices(options.device)
    if options.evolve:
        if len(devices) > 1 or under_torchrun() or callback:
            raise InputError("--evolve runs its trials on one device, with no callback")
        from .evolve import evolve

        return TrainResult(evolve(options, launch))
    if len(devices) > 1 and not under_torchrun():
        if callback:
            raise InputError("a callback cannot follow into other processes. Start your own script with torchrun")
        return TrainResult(_relaunch(options, len(devices)))
    note = resuming.restart_note()
    try:
        with join_world(options.device) as world, explained_out_of_memory(), _explained_worker_death():
            return TrainResult(_train(options, world, note, callback))
    except InputError as error:
        if note:
            write_text(note.with_suffix(".error"), str(error))  # for the process that started torchrun
        raise


def _train(options: TrainOptions, world: World, note: Path | None, callback: Callback | None) -> Path:
    typed = {name: getattr(options, name) for name in sorted(options.given)}
    folder, path, saved = world.from_leader(lambda: _earlier_run(options, note))
    if path and saved:
        options, typed = resuming.resumed_options(options, path, saved), saved["training"]["typed"]
    if world.device.type == "cpu":
        reuse_freed_memory()
    setup = prepare(options, typed, world, saved)
    folder = world.from_leader(lambda: _open_folder(setup, folder))
    if note and world.is_main:
        write_text(note, str(folder.resolve()))
    trainer = Trainer(setup, world, folder, saved)
    del saved
    with cudnn_tuning(not (options.multi_scale or options.rect)):
        trainer.run(callback)
    return folder


def _earlier_run(options: TrainOptions, note: Path | None) -> tuple[Path | None, Path | None, dict[str, Any] | None]:
    """Return the folder, last.pt and its content of the run to continue, each as far as there is one."""
    folder = Path(note.read_text(encoding="utf-8")) if note and note.exists() else None
    if folder and (folder / "weights" / "last.pt").exists():
        path = folder / "weights" / "last.pt"
    elif options.resume:
        path = resuming.find_last_checkpoint(options)
    else:
        return folder, None, None
    return folder or resuming.run_folder_of(path), path, resuming.read_resumable(path)


def _open_folder(setup: Setup, folder: Path | None) -> Path:
    options = setup.options
    folder = folder or create_run_folder(options.project, options.name, options.exist_ok and not options.resume)
    (folder / "weights").mkdir(exist_ok=True)
    for leftover in folder.glob("weights/.*.partial"):
        leftover.unlink()
    for name, values in (("opt.yaml", asdict(options)), ("hyp.yaml", asdict(setup.hyp))):
        write_text(folder / name, yaml.safe_dump(values, sort_keys=False, allow_unicode=True))
    log.info(f"Writing to {folder}")
    return folder


@contextmanager
def _explained_worker_death() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if "DataLoader worker" in str(error):
            raise ChildProcessError(
                f"a loader worker died, often for lack of memory: {str(error).strip()} "
                "Continue with --resume, perhaps with fewer --workers"
            ) from error
        raise


def _relaunch(options: TrainOptions, processes: int) -> Path:
    """Run the same options under torchrun, and return the run's folder."""
    words = []
    for spec in fields(options):
        value = getattr(options, spec.name)
        if spec.name in options.given and value is not None and value is not False:
            name = flag(spec.name)
            words += (
                [name]
                if value is True
                else [name, *map(str, value)]
                if isinstance(value, list)
                else [f"{name}={value}"]
            )
    script = Path(__file__).parents[2] / "train.py"
    with tempfile.TemporaryDirectory() as logs:
        torchrun = ["-m", "torch.distributed.run", "--nnodes=1", f"--nproc-per-node={processes}", f"--log-dir={logs}"]
        meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
        threads = {"OMP_NUM_THREADS": str(max(usable_cores() // processes, 1))}
        with deferred_signals(alone=False) as stop:
            child = subprocess.Popen(
                [sys.executable, *torchrun, *meeting, "--", script, *words], env=threads | dict(os.environ)
            )
            while child.poll() is None and not stop.signal_number:
                time.sleep(0.1)
            child.terminate()
            child.wait()
        if stop.signal_number:
            raise stopped_by(stop.signal_number)
        if child.returncode:
            for mistake in Path(logs).glob("*/*.error"):
                raise InputError(mistake.read_text(encoding="utf-8"))
            raise ChildProcessError("a training process failed; its own message is the first one above")
        return Path(next(Path(logs).glob("*/*.txt")).read_text(encoding="utf-8"))
