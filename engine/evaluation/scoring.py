"""Running a detector over a split. val.py and training share this."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ...data.dataset import Dataset, Kind
from ...data.loading.scoring_loader import ScoringBatch, ScoringLoader
from ...utils.boxes import xywh_to_xyxy
from ...utils.class_lookup import NO_CLASS
from ...utils.columns import Label
from ...utils.console import progress
from ...utils.metrics.truth import Truth
from ...utils.nms import Suppression
from ..detection.inference import Inference
from ..options.detect import DEFAULT_IOU, DEFAULT_MAX_DETECTIONS
from ..options.val import LOWEST_CONFIDENCE

VALIDATION_IOU = 0.6
USUAL_MAX_DETECTIONS = 300
DETECTIONS_PER_LABEL = 3  # the same room as 300 detections give to COCO's 100 objects


def validation_suppression(dataset: Dataset) -> Suppression:
    """Return the suppression that AP is measured with. It has room for the dataset's most crowded image."""
    max_det = max(USUAL_MAX_DETECTIONS, DETECTIONS_PER_LABEL * most_labels(dataset))
    return Suppression(conf=LOWEST_CONFIDENCE, iou=VALIDATION_IOU, labels="each", max_det=max_det)


def detect_suppression(dataset: Dataset, multi_label: bool) -> Suppression:
    """Return detect's usual suppression, down to the confidence that AP is measured from."""
    for_ap = validation_suppression(dataset)
    return replace(
        for_ap,
        iou=DEFAULT_IOU,
        labels="together" if multi_label else "best",
        max_det=max(for_ap.max_det, DEFAULT_MAX_DETECTIONS),
    )


def most_labels(dataset: Dataset) -> int:
    """Return the largest number of labels in one image."""
    return int(np.diff(dataset.starts).max(initial=0))


def detect_batches(
    loader: ScoringLoader,
    inference: Inference,
    after_batch: Callable[[ScoringBatch], None] | None = None,
    positions: Sequence[int] | None = None,
) -> dict[int, np.ndarray]:
    """Return each image's (n, 6) x1, y1, x2, y2, confidence, class rows in its own pixels, by image index.

    `after_batch` is called once the network has run on a batch, as training does to measure the loss.
    `positions` has the index in the dataset of each of the network's classes, or NO_CLASS, if they may differ.
    """
    found = {}
    for batch in progress(loader, desc="Validating"):
        scored = loader.images.dataset.labelled(batch.indices)
        if positions is not None:
            scored = scored[:, positions] & np.not_equal(positions, NO_CLASS)
        for index, detections in zip(batch.indices, inference(batch.images, batch.letterboxes, scored), strict=True):
            found[index] = detections.rows
        if after_batch:
            after_batch(batch)
    return found


def truths_of(dataset: Dataset) -> list[Truth]:
    """Return each image's labels in its own pixels, and the classes that it vouches for. Only those are scored."""
    image_sizes = dataset.sizes[dataset.image_of_row()]
    boxes = xywh_to_xyxy(dataset.labels[:, Label.BOX].astype(np.float64)) * np.tile(image_sizes, 2)
    classes = dataset.labels[:, Label.CLASS].astype(int)
    crowd = dataset.kinds == Kind.CROWD
    difficult = dataset.kinds == Kind.DIFFICULT
    truths = []
    for index in range(len(dataset)):
        rows: slice | np.ndarray = dataset.rows(index)
        vouched = None
        if dataset.origins is not None and dataset.vouched is not None:
            vouched = dataset.vouched[dataset.origins[index]]
            rows = dataset.starts[index] + np.flatnonzero(vouched[classes[rows]])
        truths.append(Truth(boxes[rows], classes[rows], dataset.areas[rows], crowd[rows], difficult[rows], vouched))
    return truths
