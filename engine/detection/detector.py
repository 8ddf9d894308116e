"""From RGB images of any size to detections in their own pixels. detect.py and `load` both run this."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from ...data.letterbox import Letterbox, padded_size, scaled_size
from ...utils.errors import InputError, first_few, suggestion
from ...utils.nms import Detections, Suppression
from ..backends.input_size import settle_input_size
from ..backends.multi import DetectMultiBackend
from ..devices import CPU_BATCH_PIXELS
from ..options.detect import DEFAULT_CONFIDENCE, DetectOptions
from .inference import Inference

ACCELERATOR_BATCH_PIXELS = 16 * 640 * 640
MAX_DEFAULT_BATCH = 16


class Prepared(NamedTuple):
    canvas: np.ndarray  # (height, width, 3) uint8 RGB, the network's input
    letterbox: Letterbox


class Detector:
    """Each image is padded for itself alone, and only equal shapes share a batch, so none affects another's result."""

    def __init__(
        self, backend: DetectMultiBackend, options: DetectOptions, thresholds: Mapping[str | int, float] | None = None
    ) -> None:
        """`thresholds`, by class name or index, replace `options.conf_thres`; other classes get the default."""
        self.backend = backend
        self.limit = settle_input_size(options.imgsz, backend, backend.path, warn=False)
        pixels = CPU_BATCH_PIXELS if backend.device.type == "cpu" else ACCELERATOR_BATCH_PIXELS
        self.batch_size = options.batch_size or min(
            max(pixels // (self.limit[0] * self.limit[1]), 1), MAX_DEFAULT_BATCH
        )
        multi_label = backend.multi_label if options.multi_label is None else options.multi_label
        backend.check_iou(options.iou_thres)
        suppression = Suppression(
            conf=_thresholds(backend, options.conf_thres, thresholds),
            iou=options.iou_thres,
            classes=None if options.classes is None else [_class_index(key, backend.names) for key in options.classes],
            agnostic=options.agnostic_nms,
            labels="together" if multi_label else "best",
            max_det=options.max_det,
        )
        self.inference = Inference(partial(backend.candidates, augment=options.augment), suppression)

    def prepare(self, image: np.ndarray) -> Prepared:
        """Fit (h, w, 3) uint8 RGB to the network. Any thread may call this."""
        size = image.shape[1], image.shape[0]
        scaled = scaled_size(size, self.limit)
        letterbox = Letterbox(size, scaled, self.backend.input_size or padded_size(scaled, self.backend.stride))
        return Prepared(letterbox.draw(image), letterbox)

    @torch.inference_mode()
    def __call__(self, images: Sequence[Prepared]) -> list[Detections]:
        by_shape: dict[tuple[int, int], list[int]] = {}
        for index, image in enumerate(images):
            by_shape.setdefault(image.letterbox.canvas, []).append(index)
        found: dict[int, Detections] = {}
        for indices in by_shape.values():
            for first in range(0, len(indices), self.batch_size):
                batch = indices[first : first + self.batch_size]
                found.update(zip(batch, self._forward([images[index] for index in batch]), strict=True))
        return [found[index] for index in range(len(images))]

    def _forward(self, batch: Sequence[Prepared]) -> list[Detections]:
        canvases = torch.from_numpy(np.stack([image.canvas for image in batch]))
        found = []
        for rows, scores, truncated in self.inference(canvases, [image.letterbox for image in batch]):
            visible = (rows[:, 2:4] > rows[:, :2]).all(1)  # a box wholly in the padding has been clipped to nothing
            found.append(Detections(rows[visible], scores[visible], truncated))
        return found


def _class_index(key: str | int, names: Mapping[int, str]) -> int:
    if isinstance(key, str):
        for index, name in names.items():
            if name == key:
                return index
        hint = suggestion(key, names.values()) or f" It has {first_few(names.values(), 10)}"
        raise InputError(f"the model has no class {key!r}.{hint}")
    if key not in names:
        raise InputError(f"the model has no class {key}: its classes run from 0 to {len(names) - 1}")
    return int(key)


def _thresholds(
    backend: DetectMultiBackend, confidence: float | str, by_class: Mapping[str | int, float] | None
) -> float | list[float]:
    if by_class is not None:
        thresholds = [DEFAULT_CONFIDENCE] * len(backend.names)
        for key, value in by_class.items():
            if not (isinstance(value, int | float | np.floating) and 0 <= value <= 1):
                raise InputError(f"the threshold of class {key!r} must be a number from 0 to 1, not {value!r}")
            thresholds[_class_index(key, backend.names)] = float(value)
        return thresholds
    if not isinstance(confidence, str):
        return confidence
    if backend.thresholds is None:
        raise InputError(
            "--conf-thres auto needs one model with a threshold for each class, as train.py keeps in best.pt. "
            "Give a number instead"
        )
    return list(backend.thresholds)
