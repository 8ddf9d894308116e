"""Running a detector over a split, and reporting how it did. val.py and training share this."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from torch import Tensor

from ...data.dataset import Dataset, Kind
from ...data.loading.scoring_loader import ScoringBatch, ScoringLoader
from ...utils.boxes import xywh_to_xyxy
from ...utils.console import progress
from ...utils.files import write_text
from ...utils.metrics.coco_ap import Truth
from ...utils.metrics.scores import DEFAULT_THRESHOLD, Metrics, confusion_matrix
from ...utils.nms import Suppression
from ..detection.inference import Inference

VALIDATION = Suppression(conf=0.001, iou=0.6, labels="each", max_det=300)


def detect_batches(
    loader: Iterable[ScoringBatch], inference: Inference, after_batch: Callable[[ScoringBatch], None] | None = None
) -> dict[int, np.ndarray]:
    """Return each image's (n, 6) x1, y1, x2, y2, confidence, class rows in its own pixels, by image index.

    `after_batch` is called once the network has run on a batch, as training does to measure the loss.
    """
    found = {}
    for batch in progress(loader, desc="Validating"):
        for index, detections in zip(batch.indices, inference(batch.images, batch.letterboxes), strict=True):
            found[index] = detections.rows
        if after_batch:
            after_batch(batch)
    return found


def detect_split(
    loader: ScoringLoader, candidates: Callable[[ScoringBatch], tuple[Tensor, Tensor]], suppress: Suppression
) -> dict[int, np.ndarray]:
    """As `detect_batches`, for a network that needs the whole batch."""
    found = {}
    for batch in progress(loader, desc="Validating"):
        inference = Inference(lambda *_, batch=batch: candidates(batch), suppress)  # type: ignore[misc]
        for index, detections in zip(batch.indices, inference(batch.images, batch.letterboxes), strict=True):
            found[index] = detections.rows
    return found


def truths_of(dataset: Dataset) -> list[Truth]:
    """Return each image's labels in its own pixels."""
    boxes = xywh_to_xyxy(dataset.labels[:, 1:].astype(np.float64)) * np.tile(dataset.sizes, 2)[dataset.image_of_row()]
    kinds = dataset.kinds
    columns = boxes, dataset.labels[:, 0].astype(int), dataset.areas, kinds == Kind.CROWD, kinds == Kind.DIFFICULT
    return [Truth(*(column[dataset.rows(index)] for column in columns)) for index in range(len(dataset))]


def write_metrics(folder: Path, metrics: Metrics, **extra: object) -> None:
    write_text(folder / "metrics.json", json.dumps(metrics.as_dict() | extra, indent=1, ensure_ascii=False))


def plot_validation(
    folder: Path, loader: ScoringLoader, detections: Sequence[np.ndarray] | Mapping[int, np.ndarray], metrics: Metrics
) -> None:
    """Draw the curves, the confusion matrix, and the first images with their labels and their detections."""
    from ...utils.plotting import plots  # matplotlib is slow to import

    dataset = loader.images.dataset
    truths, rows = truths_of(dataset), [detections[index] for index in range(len(dataset))]
    plots.plot_curves(folder, metrics)
    matrix = confusion_matrix(truths, rows, len(dataset.names))
    plots.plot_confusion(folder / "confusion_matrix.png", matrix, dataset.names)

    images, labelled, detected, titles = [], [], [], []
    for index, truth in islice(enumerate(truths), plots.SHEET_IMAGES):
        images.append(loader.images[index])
        scale = [*np.tile(loader.images.sizes[index] / dataset.sizes[index], 2), 1, 1]
        labels = np.column_stack([truth.boxes, np.full(len(truth.classes), np.nan), truth.classes])
        labelled.append(labels[~truth.crowd] * scale)
        detected.append(rows[index][rows[index][:, 4] > DEFAULT_THRESHOLD] * scale)
        titles.append(Path(dataset.paths[index]).name)
    plots.plot_sheet(folder / "val_batch0_labels.jpg", images, labelled, dataset.names, titles)
    plots.plot_sheet(folder / "val_batch0_pred.jpg", images, detected, dataset.names, titles)
