"""The report's pictures: a contact sheet per split, and a plot of the labels."""

import os
from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np

from ...data.dataset import Dataset
from ...data.images import read_image
from ...data.letterbox import scaled_size
from ...utils.boxes import xywh_to_xyxy
from ...utils.columns import Detection, Label
from ...utils.plotting.plots import plot_labels
from ...utils.plotting.sheets import SHEET_IMAGES, plot_sheet

RARE_CLASS_IMAGES = 8
IMAGE_SIDE = 640


def draw_sheets(folder: Path, datasets: Mapping[str, Dataset], damaged: set[str]) -> None:
    """Draw each split's sheet, without the images whose paths are in `damaged`, and plot the first split's labels."""
    for split, dataset in datasets.items():
        indices = _choose_images(dataset, damaged)
        if indices:
            _draw_sheet(folder / f"{split}_sheet.jpg", dataset, indices)
    first = next(iter(datasets.values()))
    labels = first.labels[first.is_trained()]
    if len(labels):
        plot_labels(folder / "labels.jpg", labels, first.names)


def _choose_images(dataset: Dataset, damaged: set[str]) -> list[int]:
    """Choose one image for each of the rarest classes, and then others that are spread over the split."""
    classes, first_rows = np.unique(dataset.class_of_row(), return_index=True)
    rarest_first = np.argsort(dataset.class_counts()[classes], kind="stable")
    rare_rows = first_rows[rarest_first[:RARE_CLASS_IMAGES]]
    rare = dataset.image_of_row()[rare_rows]
    spread = np.linspace(0, len(dataset) - 1, SHEET_IMAGES).round().astype(int)
    candidates = dict.fromkeys(rare.tolist() + spread.tolist())
    readable = [index for index in candidates if dataset.paths[index] not in damaged]
    return readable[:SHEET_IMAGES]


def _draw_sheet(file: Path, dataset: Dataset, indices: list[int]) -> None:
    images = []
    boxes = []
    titles = []
    for index in indices:
        path = dataset.paths[index]
        size = scaled_size(dataset.sizes[index].tolist(), (IMAGE_SIDE, IMAGE_SIDE))
        pixels = read_image(path, longest_side=IMAGE_SIDE)
        images.append(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA))
        boxes.append(_as_detections(dataset.targets(index), size))
        titles.append(os.path.basename(path))
    plot_sheet(file, images, boxes, dataset.names, titles)


def _as_detections(labels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return (n, 5) labels as (n, 6) detections in an image of this size. A confidence of NaN is not drawn."""
    width, height = size
    detections = np.full((len(labels), Detection.COLUMNS), np.nan)
    detections[:, Detection.BOX] = xywh_to_xyxy(labels[:, Label.BOX]) * (width, height, width, height)
    detections[:, Detection.CLASS] = labels[:, Label.CLASS]
    return detections
