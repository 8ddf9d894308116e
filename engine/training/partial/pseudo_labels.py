"""Labels that a model adds to a dataset, for the classes that its images do not vouch for.

A sure detection becomes an object, and an unsure one a region to ignore. What is sure is measured on labelled images.
"""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from ....data.dataset import Dataset, Kind
from ....data.loading.image_cache import Images
from ....data.loading.scoring_loader import ScoringLoader
from ....utils.boxes import box_iou, xywh_to_xyxy, xyxy_to_xywh
from ....utils.class_lookup import NO_CLASS
from ....utils.columns import Detection, Label
from ....utils.console import progress
from ....utils.metrics.curves import curves_of, rank_detections
from ....utils.metrics.matches import above_thresholds, classes_of
from ....utils.metrics.thresholds import NOTHING_PASSES, ThresholdRule, choose_thresholds
from ....utils.metrics.truth import scorable_detections
from ...detection.inference import FindCandidates, Inference
from ...detection.tiling import Tiling
from ...devices import cudnn_tuning
from ...evaluation.scoring import truths_of, validation_suppression
from ..distributed import World

MIN_PRECISION = 0.8  # of sure detections, on the labelled images
UNSURE_SHARE = 0.5  # of a class's best threshold: below that, a detection is background
MIN_CONFIDENCE = 0.05
SAME_OBJECT_IOU = 0.5
MAX_CALIBRATION_IMAGES = 1000  # per dataset


class PseudoLabels(NamedTuple):
    """Rows to add to a dataset."""

    images: np.ndarray  # (n,) the image of each row
    labels: np.ndarray  # (n, 5) float32 `Label` rows
    kinds: np.ndarray  # (n,) uint8: `Kind.OBJECT` if sure, and `Kind.DIFFICULT`, which is ignored, if not
    can_label: np.ndarray  # (classes,) bool: whether the model is ever sure of the class

    def added_to(self, dataset: Dataset) -> Dataset:
        """Return the dataset with these rows too. What its images vouch for does not change."""
        images = np.concatenate([dataset.image_of_row(), self.images])
        labels = np.concatenate([dataset.labels, self.labels])
        kinds = np.concatenate([dataset.kinds, self.kinds])
        own_areas = (self.labels[:, Label.SIZE] * dataset.sizes[self.images]).prod(axis=1, dtype=np.float32)
        areas = np.concatenate([dataset.areas, own_areas])
        order = np.lexsort([labels[:, Label.CLASS], *labels[:, Label.BOX].T, kinds, images])
        starts = np.searchsorted(images[order], np.arange(len(dataset) + 1))
        return replace(dataset, starts=starts, labels=labels[order], kinds=kinds[order], areas=areas[order])

    def state_dict(self, dataset: Dataset) -> dict[str, Any]:
        """Return what a checkpoint keeps of the rows that were made for this dataset."""
        return {"dataset": _identity(dataset), "arrays": [torch.from_numpy(array) for array in self]}

    @classmethod
    def from_state(cls, state: Mapping[str, Any], dataset: Dataset) -> "PseudoLabels | None":
        """Return the saved rows, or None if they were made for other images or labels."""
        if state["dataset"] != _identity(dataset):
            return None
        return cls._make(tensor.numpy() for tensor in state["arrays"])


class Labeller(NamedTuple):
    """A network, and what is needed to run it over a dataset."""

    network: FindCandidates
    classes: np.ndarray  # the dataset's class for each of the network's, or NO_CLASS
    thresholds: np.ndarray  # per class of the dataset, for those that no labelled image has
    multi_label: bool
    stride: int
    batch_size: int
    canvas: tuple[int, int] | None = None  # the width and height that a static export demands
    tiling: Tiling | None = None  # with it, the images are at full resolution

    def label(
        self, images: Images, dataset: Dataset, wanted: np.ndarray, world: World, find_missed: bool = False
    ) -> PseudoLabels:
        """Label the classes that `wanted`, shaped as `dataset.vouched`, selects. The ranks share the work.

        With `find_missed`, a sure detection of a vouched class that touches no label becomes a region to ignore.
        """
        origins, vouched = dataset.vouching()
        sought = wanted
        if find_missed:
            sought = wanted | np.isin(np.arange(len(dataset.names)), self.classes)
        lacks_labels = sought.any(axis=1)  # per origin
        to_label = np.flatnonzero(np.isin(origins, np.flatnonzero(lacks_labels)))
        is_evidence = (vouched & sought.any(axis=0)).any(axis=1)
        to_score = _calibration_images(origins, np.flatnonzero(is_evidence))
        found = self._detect(images, np.union1d(to_label, to_score), world)
        sure, unsure = self._calibrate(dataset.take(to_score), [found[index] for index in to_score.tolist()])

        parts = []
        for index in to_label.tolist():
            rows = above_thresholds(found[index], unsure)
            labels, is_new, is_apart = _as_labels(rows, dataset, index)
            classes = classes_of(rows)
            is_sure = rows[:, Detection.CONFIDENCE] > sure[classes]
            is_wanted = wanted[origins[index], classes]
            is_missed = sought[origins[index], classes] & is_sure & is_apart
            is_kept = is_new & (is_wanted | is_missed)
            kinds = np.where(is_wanted & is_sure, Kind.OBJECT, Kind.DIFFICULT).astype(np.uint8)
            parts.append((np.full(is_kept.sum(), index), labels[is_kept], kinds[is_kept]))
        image_indices, labels, kinds = map(np.concatenate, zip(*parts, strict=True))
        return PseudoLabels(image_indices, labels, kinds, can_label=sure < NOTHING_PASSES)

    @cudnn_tuning(False)
    def _detect(self, images: Images, indices: np.ndarray, world: World) -> dict[int, np.ndarray]:
        """Return these images' `Detection` rows, with the dataset's classes. Each object has one box."""
        suppression = replace(
            validation_suppression(images.dataset),
            conf=MIN_CONFIDENCE,
            iou=SAME_OBJECT_IOU,
            agnostic=True,
            labels="together" if self.multi_label else "best",
        )
        own = indices[world.rank :: world.size].tolist()
        tiled = self.tiling is not None
        loader = ScoringLoader(images, self.batch_size, self.stride, world.loader_threads, self.canvas, own, tiled)
        inference = Inference(self.network, suppression, tiling=self.tiling)
        own_found = {}
        for batch in progress(loader, desc="Labelling"):
            for index, detections in zip(batch.indices, inference(batch.images, batch.letterboxes), strict=True):
                rows = detections.rows
                rows[:, Detection.CLASS] = self.classes[classes_of(rows)]
                own_found[index] = rows[rows[:, Detection.CLASS] != NO_CLASS]
        return {index: rows for found in world.gather(own_found) for index, rows in found.items()}

    def _calibrate(self, labelled: Dataset, detections: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Return two (classes,) confidences: that which sure detections exceed, and that which unsure ones do."""
        best = self.thresholds.copy()
        sure = self.thresholds.copy()
        if labelled.class_counts().any():
            truths = truths_of(labelled)
            rankings = rank_detections(truths, scorable_detections(truths, detections))
            curves = curves_of(list(rankings.values()))
            for_f1 = choose_thresholds(ThresholdRule(), rankings, curves, len(best))
            for_precision = choose_thresholds(ThresholdRule(min_precision=MIN_PRECISION), rankings, curves, len(best))
            scored = list(rankings)
            best[scored] = for_f1.per_class[scored]
            sure[scored] = np.maximum(best, for_precision.per_class)[scored]
        return sure, best * UNSURE_SHARE


def _calibration_images(origins: np.ndarray, chosen_origins: np.ndarray) -> np.ndarray:
    """Return the indices of some images, evenly spaced, of each of these origins."""
    parts = [np.zeros(0, int)]
    for origin in chosen_origins:
        own = np.flatnonzero(origins == origin)
        spacing = len(own) // MAX_CALIBRATION_IMAGES + 1
        parts.append(own[::spacing])
    return np.concatenate(parts)


def _as_labels(rows: np.ndarray, dataset: Dataset, index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return an image's (n, 6) detections as `Label` rows, whether each is new, and whether it touches no label.

    A labelled object keeps its own box and classes. It gains a class only if the model gives it its label's as well.
    """
    corners = rows[:, Detection.BOX] / np.tile(dataset.sizes[index], 2)
    labels = np.column_stack([rows[:, Detection.CLASS], xyxy_to_xywh(corners)]).astype(np.float32)
    known = dataset.labels[dataset.rows(index)]
    overlaps = box_iou(corners, xywh_to_xyxy(known[:, Label.BOX]))
    is_on_label = overlaps > SAME_OBJECT_IOU
    same_class = labels[:, None, Label.CLASS] == known[:, Label.CLASS]
    is_known = (is_on_label & same_class).any(axis=1)
    same_box = (corners[:, None] == corners[is_known]).all(axis=2)
    shares_known_box = same_box.any(axis=1)
    is_further_class = shares_known_box & ~is_known
    for row in np.flatnonzero(is_further_class):
        labels[row, Label.BOX] = known[overlaps[row].argmax(), Label.BOX]

    has_area = (labels[:, Label.SIZE] > 0).all(axis=1)  # a box in the padding was clipped to nothing
    is_new = has_area & (is_further_class | ~is_on_label.any(axis=1))
    return labels, is_new, overlaps.sum(axis=1) == 0


def _identity(dataset: Dataset) -> str:
    """Return a hash of the images' names, sizes and labels, which stays the same when the dataset moves."""
    digest = hashlib.sha256()
    for path in dataset.paths.tolist():
        digest.update(os.fsencode(os.path.basename(path)))
    for array in (dataset.sizes, dataset.starts, dataset.labels, *dataset.vouching()):
        digest.update(array.tobytes())
    return digest.hexdigest()
