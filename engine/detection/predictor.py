"""The Python API: `load(weights)` gives a model that takes images of any kind and returns `Results`."""

import os
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import torch
from PIL import Image

from ...data.images import decode_image, read_image, to_rgb
from ...data.sources.urls import HTTP_SCHEMES, fetch_image, public_address, scheme_of
from ...utils.console import log
from ...utils.errors import InputError
from ...utils.nms import class_list
from ..backends.multi import DetectMultiBackend
from ..devices import select_device
from ..options.detect import DEFAULT_CONFIDENCE, DEFAULT_IOU, DEFAULT_MAX_DETECTIONS, DetectOptions
from ..weights.checkpoint import Weights
from ..weights.locate import WeightsSource, locate_sources
from .detector import Detector
from .results import Results

Device = str | int | torch.device | None
Confidence = float | str | Mapping[Any, float]


class Predictor:
    """A detector to call on images. `conf`, `iou`, `classes`, `max_det`, `agnostic` and `multi_label` can be set."""

    # With slots, a misspelt setting is an error and not a new attribute that nothing reads.
    __slots__ = ("_amp", "_files", "_weights", "agnostic", "classes", "conf", "iou", "max_det", "model", "multi_label")

    def __init__(
        self,
        weights: WeightsSource | Sequence[WeightsSource] = "best.pt",
        device: Device = None,
        *,
        amp: str = "auto",
        cfg: str | Path | None = None,
        data: str | Path | None = None,
        conf: Confidence = DEFAULT_CONFIDENCE,
        iou: float = DEFAULT_IOU,
        classes: Collection[int | str] | None = None,
        max_det: int = DEFAULT_MAX_DETECTIONS,
        agnostic: bool = False,
        multi_label: bool | None = None,
    ) -> None:
        """Load weights of any format that detect.py takes; a list is an ensemble.

        `conf` is a number, "auto" for the checkpoint's threshold of each class, or a map by class name. `cfg` and
        `data` give Darknet weights their network and their names. `multi_label` defaults to how the model was trained.
        """
        self._weights = [each if isinstance(each, Weights) else each.absolute() for each in locate_sources(weights)]
        self._files: dict[str, Any] = {"cfg": cfg and os.fspath(cfg), "data": data}
        self._open(device, amp)
        if data and not self.model.needs_names:
            log.warning(f"data={data} is ignored, as these weights name their classes. To rename them, set `names`")
        self.conf, self.iou, self.classes, self.max_det, self.agnostic = conf, iou, classes, max_det, agnostic
        self.multi_label = self.model.multi_label if multi_label is None else multi_label
        self._detector(None, False)  # a wrong setting is reported where it was made

    def __call__(self, ims: Any, size: int | Sequence[int] | None = None, augment: bool = False) -> Results:
        """Detect in a path, URL, file's bytes, Pillow image, RGB array or tensor, a batch, or a list of any of them.

        `size` is the longest side, or the largest (height, width); by default the size that the model was trained at.
        """
        detector = self._detector(size, augment)
        start = time.perf_counter()
        decoded = [_decode(item, index) for index, item in enumerate(_single_images(ims))]
        images, origins = [image for image, _ in decoded], [origin for _, origin in decoded]
        prepared = [detector.prepare(image) for image in images]
        reading_seconds = time.perf_counter() - start
        found = detector(prepared)
        seconds = reading_seconds, detector.inference.network_seconds, detector.inference.suppression_seconds
        return Results(images, found, origins, self.names, tuple(1000 * s / max(len(images), 1) for s in seconds))

    @property
    def names(self) -> dict[int, str]:
        return self.model.names

    @names.setter
    def names(self, names: Sequence[str] | Mapping[int, str]) -> None:
        renamed = dict(names if isinstance(names, Mapping) else enumerate(names))
        if renamed.keys() != self.names.keys():
            raise InputError(f"names needs one name for each of the classes 0 to {len(self.names) - 1}")
        self.model.names = {index: str(renamed[index]) for index in self.names}

    @property
    def stride(self) -> int:
        return self.model.stride

    @property
    def device(self) -> torch.device:
        return self.model.device

    def to(self, device: Device) -> "Predictor":
        """Move to another device. The weights are read again, because the best precision depends on the device."""
        return self if select_device(device) == self.device else self._open(device, self._amp)

    def cpu(self) -> "Predictor":
        return self.to("cpu")

    def cuda(self, device: int = 0) -> "Predictor":
        return self.to(device)

    def half(self) -> "Predictor":
        return self._open(self.device, "fp16")

    def eval(self) -> "Predictor":
        """The model is always in evaluation mode; this is here for code written for a `torch.nn.Module`."""
        return self

    def _open(self, device: Device, amp: str) -> "Predictor":
        model = DetectMultiBackend(self._weights, device, amp=amp, **self._files)
        if hasattr(self, "model"):
            model.names = self.names
        self.model: DetectMultiBackend = model
        self._amp = amp
        return self

    def _detector(self, size: Any, augment: bool) -> Detector:
        by_class = self.conf if isinstance(self.conf, Mapping) else None
        settings = {
            "imgsz": size,
            "augment": augment,
            "conf_thres": self.conf if by_class is None else DEFAULT_CONFIDENCE,
            "iou_thres": self.iou,
            "classes": None if self.classes is None else class_list(self.classes),
            "max_det": self.max_det,
            "agnostic_nms": self.agnostic,
            "multi_label": self.multi_label,
        }
        return Detector(self.model, DetectOptions.from_keywords(settings), by_class)


load = Predictor


def _single_images(given: Any) -> Iterator[Any]:
    for item in given if isinstance(given, list | tuple | Iterator) else [given]:
        if isinstance(item, torch.Tensor):
            item = item.detach().cpu()
            item = (item.float() if item.is_floating_point() else item).numpy()
        yield from item if isinstance(item, np.ndarray) and item.ndim == 4 else [item]


def _decode(item: Any, index: int) -> tuple[np.ndarray, str]:
    """Return (h, w, 3) uint8 RGB, and the absolute path that it came from or else a file name for it."""
    unnamed = f"image{index}.jpg"
    if isinstance(item, str) and scheme_of(item) in HTTP_SCHEMES:
        name = public_address(item, with_path=True).partition("://")[2].partition("/")[2]
        return fetch_image(item, public_address(item)), os.path.basename(unquote(name)) or unnamed
    if isinstance(item, str) and scheme_of(item):
        raise InputError(f"{public_address(item)}: the model takes images. For a stream, use detect.run(source=...)")
    if isinstance(item, str | os.PathLike):
        path = os.path.expanduser(item)
        return read_image(path), os.path.abspath(path)
    if isinstance(item, bytes):
        return decode_image(item, f"image {index}"), unnamed
    if isinstance(item, Image.Image):
        file = getattr(item, "filename", "")
        return to_rgb(item), os.path.abspath(os.fsdecode(file)) if file else unnamed
    if isinstance(item, np.ndarray):
        return to_rgb(item), unnamed
    raise InputError(f"image {index} is a {type(item).__name__}, not a path, URL, bytes, Pillow image, array or tensor")
