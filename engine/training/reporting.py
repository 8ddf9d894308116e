"""What a run shows: results.csv, the console, TensorBoard, a callback and the plots."""

import csv
import io
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...data.dataset import Dataset, Kind
from ...data.loading.loader import Batch
from ...utils.boxes import xywh_to_xyxy
from ...utils.console import log, progress
from ...utils.files import write_text
from ...utils.metrics.scores import Metrics
from ...utils.optional import is_installed

Row = dict[str, Any]
Callback = Callable[[Row], object]

LOSSES = ("box_loss", "obj_loss", "cls_loss")
METRICS = {"precision": "precision", "recall": "recall", "mAP_0.5": "ap50", "mAP_0.5:0.95": "ap"}
REFRESH_SECONDS = 0.5


def result_row(
    epoch: int,
    losses: Sequence[float],
    metrics: Metrics | None,
    val_losses: Sequence[float] | None,
    lrs: Sequence[float],
) -> Row:
    """Return a row of results.csv. An epoch without validation has None there."""
    return (
        {"epoch": epoch}
        | {f"train/{name}": value for name, value in zip(LOSSES, losses, strict=True)}
        | {f"metrics/{name}": metrics and getattr(metrics, field) for name, field in METRICS.items()}
        | {f"val/{name}": val_losses and val_losses[index] for index, name in enumerate(LOSSES)}
        | {f"x/lr{index}": value for index, value in enumerate(lrs)}
    )


class EpochBar:
    """The progress bar: three losses, images a second, and the share of time spent waiting for data."""

    def __init__(self, title: str, batches: int, done: int, batch_size: int) -> None:
        self.title, self.batch_size = title, batch_size
        self.bar = progress(total=batches, initial=done, desc=title, unit="batch")
        self.started = self.refreshed = time.perf_counter()
        self.waited, self.images = 0.0, 0

    def advance(self, waited: float) -> bool:
        """Count a batch, and say whether it is time to read the losses back."""
        self.waited += waited
        self.images += self.batch_size
        self.bar.update()
        return time.perf_counter() - self.refreshed > REFRESH_SECONDS

    def show(self, losses: Sequence[float]) -> str:
        self.refreshed = time.perf_counter()
        seconds = self.refreshed - self.started
        box, objectness, classes = losses
        text = f"box {box:.4f}  obj {objectness:.4f}  cls {classes:.4f}  {self.images / seconds:.0f} img/s"
        text += f"  data wait {self.waited / seconds:.0%}"
        self.bar.set_postfix_str(text, refresh=False)
        return text


class Reporter:
    """Writes a run folder's reports. Only the leading rank has one."""

    def __init__(self, folder: Path, first_epoch: int, callback: Callback | None) -> None:
        self.folder, self.callback = folder, callback
        self.board: Any = None
        if is_installed("tensorboard"):
            from torch.utils.tensorboard import SummaryWriter

            self.board = SummaryWriter(str(folder), purge_step=first_epoch)

    def write_results(self, history: Sequence[Row]) -> None:
        """Rewrite results.csv whole from the checkpoint's rows, so that no kill can lose or double one."""
        if not history:
            (self.folder / "results.csv").unlink(missing_ok=True)
            return
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(history[0])
        writer.writerows(["" if value is None else f"{value:.6g}" for value in row.values()] for row in history)
        write_text(self.folder / "results.csv", text.getvalue())

    def end_epoch(self, history: Sequence[Row], summary: str) -> None:
        row = history[-1]
        self.write_results(history)
        if row["metrics/mAP_0.5"] is not None:
            summary += f"  AP50 {row['metrics/mAP_0.5']:.3f}  AP {row['metrics/mAP_0.5:0.95']:.3f}"
        log.info(summary)
        if self.board:
            for key, value in row.items():
                if key != "epoch" and value is not None:
                    self.board.add_scalar(key, value, row["epoch"])
            self.board.flush()
        if self.callback:
            self.callback(dict(row))

    def plot_start(self, dataset: Dataset, batch: Batch) -> None:
        from ...utils.plotting import plots  # matplotlib is slow to import

        plots.plot_labels(self.folder / "labels.jpg", dataset.labels[dataset.kinds == Kind.OBJECT], dataset.names)
        images, targets = batch.images[: plots.SHEET_IMAGES].cpu().numpy(), batch.targets.cpu().numpy()
        boxes = xywh_to_xyxy(targets[:, 2:]) * np.tile(images.shape[2:0:-1], 2)
        rows = np.column_stack([boxes, np.full(len(boxes), np.nan), targets[:, 1]])
        by_image = [rows[(targets[:, 0] == index) & (targets[:, 4] > 0)] for index in range(len(images))]
        plots.plot_sheet(self.folder / "train_batch0.jpg", list(images), by_image, dataset.names)

    def plot_end(self, history: Sequence[Row]) -> None:
        from ...utils.plotting import plots

        plots.plot_results(self.folder / "results.png", history)

    def close(self) -> None:
        if self.board:
            self.board.close()
