"""The files of a validation: metrics.json, the detections as COCO results or YOLO labels, and the plots."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...data.dataset import Dataset
from ...data.formats.yolo import format_rows
from ...data.loading.image_cache import Images
from ...data.loading.scoring_loader import ScoringLoader
from ...utils.boxes import xyxy_to_xywh
from ...utils.class_lookup import NO_CLASS
from ...utils.columns import Detection
from ...utils.files import write_json, write_text
from ...utils.metrics.coco_ap import coco_boxes
from ...utils.metrics.confusion import confusion_counts
from ...utils.metrics.matches import above_thresholds, classes_of
from ...utils.metrics.scores import Metrics
from ...utils.metrics.truth import Truth
from ..output_names import distinct, image_stems
from .scoring import truths_of

SCORE_DECIMALS = 6


def write_metrics(folder: Path, metrics: Metrics, **extra: object) -> None:
    """Write metrics.json, with `extra` as further keys."""
    write_json(folder / "metrics.json", metrics.as_dict() | extra)


def write_coco_results(path: Path, dataset: Dataset, detections: Sequence[np.ndarray]) -> None:
    """Write COCO results, with a COCO dataset's own ids, or else with file stems and class indices."""
    category_ids = dataset.category_ids or range(len(dataset.names))
    results = []
    for image_id, rows in zip(_image_ids(dataset), detections, strict=True):
        boxes = coco_boxes(rows[:, Detection.BOX]).tolist()
        confidences = rows[:, Detection.CONFIDENCE].tolist()
        for box, confidence, class_index in zip(boxes, confidences, classes_of(rows).tolist(), strict=True):
            category_id = category_ids[class_index]
            if category_id == NO_CLASS:
                continue
            result = {
                "image_id": image_id,
                "category_id": category_id,
                "bbox": box,
                "score": round(confidence, SCORE_DECIMALS),
            }
            results.append(result)
    write_text(path, json.dumps(results))


def _image_ids(dataset: Dataset) -> Sequence[int | str]:
    if dataset.image_ids is not None:
        return dataset.image_ids.tolist()
    paths = [Path(path) for path in dataset.paths]
    stems = distinct([path.stem for path in paths], [path.parent.name for path in paths])
    ids = [int(stem) if stem.isascii() and stem.isdigit() else stem for stem in stems]
    if len(set(ids)) < len(ids):  # 7 and 007
        return stems
    return ids


def write_labels(folder: Path, dataset: Dataset, detections: Sequence[np.ndarray], with_confidence: bool) -> None:
    """Write a YOLO label file for every image."""
    folder.mkdir(exist_ok=True)
    stems = image_stems(dataset.paths.tolist(), folder)
    for stem, size, rows in zip(stems, dataset.sizes, detections, strict=True):
        boxes = xyxy_to_xywh(rows[:, Detection.BOX]) / np.tile(size, 2)
        confidences = rows[:, Detection.CONFIDENCE] if with_confidence else None
        file = folder / f"{stem}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(format_rows(classes_of(rows), boxes, confidences))


def plot_validation(folder: Path, loader: ScoringLoader, detections: Sequence[np.ndarray], metrics: Metrics) -> None:
    """Draw the curves, the confusion matrix, and the first images with their labels and their detections."""
    from ...utils.plotting import plots  # matplotlib is slow to import

    truths = truths_of(loader.images.dataset)
    thresholds = metrics.overall_thresholds()
    plots.plot_curves(folder, metrics)
    confusion = confusion_counts(truths, detections, thresholds)
    plots.plot_confusion(folder / "confusion_matrix.png", confusion, metrics)
    _plot_first_images(folder, loader.images, truths, detections, thresholds)


def _plot_first_images(
    folder: Path, images: Images, truths: Sequence[Truth], detections: Sequence[np.ndarray], thresholds: np.ndarray
) -> None:
    from ...utils.plotting.sheets import SHEET_IMAGES, plot_sheet

    dataset = images.dataset
    shown = range(min(len(dataset), SHEET_IMAGES))
    labelled = []
    detected = []
    for index in shown:
        truth = truths[index]
        scale = np.ones(Detection.COLUMNS)
        scale[Detection.BOX] = np.tile(images.sizes[index] / dataset.sizes[index], 2)
        no_confidence = np.full(len(truth.classes), np.nan)
        labels = np.column_stack([truth.boxes, no_confidence, truth.classes])
        labelled.append(labels[~truth.crowd] * scale)
        reported = above_thresholds(truth.scorable(detections[index]), thresholds)
        detected.append(reported * scale)

    pictures = [images[index] for index in shown]
    titles = [Path(dataset.paths[index]).name for index in shown]
    plot_sheet(folder / "val_batch0_labels.jpg", pictures, labelled, dataset.names, titles)
    plot_sheet(folder / "val_batch0_pred.jpg", pictures, detected, dataset.names, titles)
