"""The training loop: epochs, validation, checkpoints and early stopping."""

import signal
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...data.loading.loader import Batch, BatchMaker, copied_ahead, load_batches
from ...data.loading.sampling import Sampler
from ...utils.console import log
from ...utils.errors import InputError
from ...utils.metrics.scores import Metrics, format_table
from ...utils.process import usable_cores
from ..evaluation.scoring import plot_validation, write_metrics
from ..weights.checkpoint import Weights, from_checkpoint, read_checkpoint, save_checkpoint, to_checkpoint
from .distributed import World
from .interruption import StopRequest, deferred_signals, stopped_by
from .optim.ema import float_tensors
from .optim.optimizers import Schedule
from .preparation import Setup
from .reporting import Callback, EpochBar, Reporter, Row, result_row
from .step import Step
from .validation import Outcome, Validation

SAVE_SECONDS = 300
MAX_SKIPS_IN_A_ROW = 25  # more than fp16's loss scale needs to settle
SAMPLE_IMAGES = 6


class Diverged(InputError):
    def __init__(self, symptom: str) -> None:
        super().__init__(
            f"training has diverged: {symptom}. The run's checkpoints hold finite weights. Try --amp off, or copy the "
            "run's hyp.yaml, lower lr0 in it and give it as --hyp"
        )


@dataclass
class Position:
    """How far a run has come. Order, augmentation and schedule all follow from it and the seed."""

    epoch: int = 0
    batch: int = 0  # the next one of this epoch
    best_fitness: float = -1.0
    patience_from: int = 0  # the best epoch, or the one at which the run was extended
    finished: bool = False
    history: list[Row] = field(default_factory=list)


class Trainer:
    def __init__(self, setup: Setup, world: World, folder: Path, saved: dict[str, Any] | None = None) -> None:
        self.setup, self.options, self.world, self.folder = setup, setup.options, world, folder
        options, stride, mosaic_off = self.options, int(setup.model.stride.max()), setup.hyp.mosaic_off
        self.sampler = Sampler(
            setup.train.dataset,
            options.batch_size,
            options.imgsz,
            stride,
            options.seed,
            mosaic_epochs=min(round(options.epochs * (1 - mosaic_off)), options.epochs - bool(mosaic_off)),
            rect=options.rect,
            multi_scale=options.multi_scale,
            image_weights=options.image_weights,
            rank=world.rank,
            ranks=world.size,
        )
        self.schedule = Schedule(setup.hyp, options.epochs, len(self.sampler), options.batch_size, options.cos_lr)
        self.step = Step(setup.model, setup.loss, self.schedule, world, setup.dtype, options.compile)
        self.validate = Validation(setup.val, options.batch_size // world.size, stride, setup.loss, world, setup.dtype)
        self.position = Position()
        self.best: Outcome | None = None
        self.saved_at = time.monotonic()
        if saved:
            self._restore(saved["training"])

    def run(self, callback: Callback | None = None) -> None:
        position, started = self.position, time.monotonic()
        self.reporter = Reporter(self.folder, position.epoch, callback) if self.world.is_main else None
        try:
            if self.reporter:
                self.reporter.write_results(position.history)
            with deferred_signals(self.world.size == 1) as stop, closing(self._load_batches()) as loaded:
                if not (self.options.resume or self.options.nosave):
                    self._save_last()
                batches = copied_ahead(loaded, self.world.device)
                while not position.finished:
                    self._end_epoch(*self._train_epoch(batches, stop))
                    if not position.finished:
                        self._stop_if_asked(stop)
            self._report_best(time.monotonic() - started)
        finally:
            if self.reporter:
                self.reporter.close()

    def _load_batches(self) -> Any:
        """One stream for the whole run, so that the workers never idle at the end of an epoch."""
        first_epoch, first_batch, workers = self.position.epoch, self.position.batch, self.options.workers
        pools = chain.from_iterable(
            self.sampler.pools(epoch, first_batch if epoch == first_epoch else 0)
            for epoch in range(first_epoch, self.options.epochs)
        )
        if workers is None:
            cores = usable_cores() // self.world.local_size
            workers = cores // 8 if self.world.device.type == "cpu" else min(max(cores - 1, 1), 12)
        return load_batches(
            BatchMaker(self.setup.train, self.setup.hyp), pools, workers, self.world.device.type == "cuda"
        )

    def _train_epoch(self, batches: Iterator[Batch], stop: StopRequest) -> tuple[list[float], str]:
        """Train to the end of the current epoch, and return its mean losses and its line for the console."""
        position, count = self.position, len(self.sampler)
        title = f"Epoch {position.epoch + 1}/{self.options.epochs}"
        bar, accumulated = EpochBar(title, count, position.batch, self.options.batch_size), 0
        with bar.bar:
            while position.batch < count:
                asked = time.perf_counter()
                batch = next(batches)
                waited, number = time.perf_counter() - asked, position.epoch * count + position.batch
                if number == 0 and self.reporter and not self.options.noplots:
                    self.reporter.plot_start(self.setup.train.dataset, batch)
                position.batch, accumulated = position.batch + 1, accumulated + 1
                update = accumulated >= self.schedule.accumulation_at(number) or position.batch == count
                self.step(batch, number, update)
                if bar.advance(waited):
                    bar.show(self._read_losses(self.step.tally.losses.cpu().numpy()))
                if update:  # no gradient is pending, so the run can be saved
                    accumulated = 0
                    self._stop_if_asked(stop)
                    if time.monotonic() - self.saved_at > SAVE_SECONDS and not self.options.nosave:
                        self._save_last()
        losses = self._epoch_losses()
        return losses, f"{title}  {bar.show(losses)}"

    def _read_losses(self, sums: np.ndarray) -> list[float]:
        """Return the mean losses from a Tally's sums. The host has waited anyway, so also look for divergence."""
        if self.step.tally.skips[1] >= MAX_SKIPS_IN_A_ROW:
            raise Diverged(f"{MAX_SKIPS_IN_A_ROW} steps in a row had non-finite gradients")
        return (sums[:3] / max(sums[3], 1)).tolist()

    def _epoch_losses(self) -> list[float]:
        sums = np.sum(self.world.gather(self.step.tally.losses.cpu().numpy()), 0)
        if not sums[3] and len(self.sampler) > 1:
            raise Diverged("no batch of the epoch had a finite loss")
        return self._read_losses(sums)

    def _end_epoch(self, losses: list[float], summary: str) -> None:
        position, options, epoch = self.position, self.options, self.position.epoch
        if (skipped := int(self.step.tally.skips[0])) and not self.step.scaler.is_enabled():
            log.warning(f"{skipped} steps were skipped and rolled back, because their gradients held NaN or infinity")
        position.finished = epoch + 1 >= options.epochs
        if (
            position.finished
            and self.step.tally.skips[1] == self.step.ema.updates
            and not self.step.scaler.is_enabled()
        ):
            raise Diverged("no step had finite gradients")
        outcome = self.validate(self.step.ema.model) if position.finished or not options.noval else None
        metrics, val_losses, _ = outcome or (None, None, None)
        number = (epoch + 1) * len(self.sampler) - 1
        lrs = [self.schedule.lr(number, bias) for bias in (True, False, False)]
        position.history.append(result_row(epoch, losses, metrics, val_losses, lrs))
        position.epoch, position.batch = epoch + 1, 0
        self.step.tally.start_epoch()

        # best.pt goes first: if a kill comes before last.pt, the epoch is done again and writes the same file.
        if metrics and metrics.fitness >= position.best_fitness:
            if metrics.fitness > position.best_fitness:
                position.best_fitness, position.patience_from = metrics.fitness, epoch
            self.best = outcome
            self._save("best.pt", metrics)
        if (
            metrics
            and not position.finished
            and options.patience
            and epoch - position.patience_from >= options.patience
        ):
            log.info(f"Stopping early: no better score in {options.patience} epochs")
            position.finished = True
        if options.save_period > 0 and epoch % options.save_period == 0:
            self._save(f"epoch{epoch}.pt", metrics)
        if position.finished or not options.nosave:
            self._save_last(metrics)
        if self.reporter:
            self.reporter.end_epoch(position.history, summary)

    def _stop_if_asked(self, stop: StopRequest) -> None:
        if number := self.world.all_reduce_max(stop.signal_number):
            self._save_last()
            self.world.barrier()  # torchrun ends every rank as soon as one exits
            last = self.folder / "weights" / "last.pt"
            log.info(f"Stopped by {signal.Signals(number).name} and saved. Continue with --resume {last}")
            raise stopped_by(number)

    def _save(self, name: str, metrics: Metrics | None, **extra: Any) -> None:
        if not self.world.is_main:
            return
        options, model = self.options, self.step.ema.model
        tensors = float_tensors(model) + float_tensors(self.step.model)
        if not torch.stack(torch._foreach_norm(tensors)).isfinite().all():
            raise Diverged("the weights are no longer finite")
        paths = self.setup.val.dataset.paths
        run = {key: getattr(options, key) for key in ("data", "seed", "classes", "single_cls", "skip_bad")}
        run["samples"] = paths[:: -(-len(paths) // SAMPLE_IMAGES)].tolist()
        run |= {"epoch": self.position.epoch - 1, "metrics": metrics and metrics.as_dict()}
        thresholds = [score.threshold for score in metrics.classes] if metrics else None
        checkpoint = to_checkpoint(Weights(model, options.imgsz, self.setup.multi_label, thresholds, run))
        save_checkpoint(checkpoint | extra, self.folder / "weights" / name)

    def _save_last(self, metrics: Metrics | None = None) -> None:
        training = {
            "options": asdict(self.options),
            "typed": self.setup.typed,
            "hyp": asdict(self.setup.hyp),
            "fingerprint": self.setup.fingerprint,
            "position": asdict(self.position),
            "step": self.step.state_dict() if self.world.is_main else None,
            "random": torch.get_rng_state(),
        }
        self._save("last.pt", metrics, training=training)
        self.saved_at = time.monotonic()

    def _restore(self, training: dict[str, Any]) -> None:
        self.step.load_state_dict(training["step"])
        torch.set_rng_state(training["random"])
        position = self.position = Position(**training["position"])
        position.batch = min(position.batch, len(self.sampler))  # the dataset may have shrunk
        if not self.world.from_leader((self.folder / "weights" / "best.pt").exists):  # last.pt has travelled alone
            position.best_fitness = -1.0
        if position.finished and position.epoch < self.options.epochs != training["options"]["epochs"]:
            position.finished, position.patience_from = False, position.epoch
        if position.finished:
            log.info(f"The run has finished. To extend it, give more --epochs than {self.options.epochs}")
        else:
            log.info(f"Resuming at epoch {position.epoch + 1}, batch {position.batch + 1}")

    def _report_best(self, seconds: float) -> None:
        path = self.folder / "weights" / "best.pt"
        if self.position.best_fitness < 0:
            self.best = self.validate(self.step.ema.model)
            self._save("best.pt", self.best.metrics)
        elif self.best is None:  # the best epoch came before a resume
            checkpoint = self.world.from_leader(lambda: read_checkpoint(path))
            self.best = self.validate(from_checkpoint(checkpoint, path).model.to(self.world.device))
        if self.reporter:
            metrics = self.best.metrics
            log.info(format_table(metrics, per_class=1 < len(metrics.classes) < 50))
            write_metrics(self.folder, metrics, imgsz=self.options.imgsz)
            if not self.options.noplots:
                plot_validation(self.folder, self.validate.loader, self.best.detections, metrics)
                self.reporter.plot_end(self.position.history)
            log.info(f"Done in {seconds:.0f} s. The best weights are {path}")
