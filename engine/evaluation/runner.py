"""One model, ready to run over a split as val.py's options say."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...data.dataset import Dataset
from ...data.loading.image_cache import Images
from ...data.loading.scoring_loader import ScoringLoader
from ...utils.class_lookup import class_positions
from ...utils.nms import Suppression
from ...utils.process import usable_cores
from ..backends.input_size import settle_fit, settle_input_size
from ..backends.multi import DetectMultiBackend
from ..detection.inference import Inference
from ..devices import CPU_BATCH_PIXELS
from ..options.val import ValOptions
from .scoring import detect_batches

MAX_DEFAULT_THREADS = 8


@dataclass
class Runner:
    """Runs `backend` over `dataset`. With `single_class`, every detection is of class 0."""

    options: ValOptions
    backend: DetectMultiBackend
    dataset: Dataset
    single_class: bool

    def __post_init__(self) -> None:
        self.name = self.backend.path.name if self.backend.path else "model"
        self.imgsz = max(settle_input_size(self.options.imgsz, self.backend, self.backend.path or self.name))
        self.fit = settle_fit(self.options.stretch, self.backend.members)
        self.merges_classes = self.single_class and len(self.backend.names) > 1

    def loader(self, imgsz: int) -> ScoringLoader:
        """Return the split's batches at this size. Those of larger images than usual hold no more pixels."""
        backend = self.backend
        batch_pixels = self.options.batch_size * self.imgsz**2
        if backend.device.type == "cpu":
            batch_pixels = min(batch_pixels, CPU_BATCH_PIXELS)
        batch_size = max(batch_pixels // imgsz**2, 1)
        threads = self.options.workers
        if threads is None:
            threads = min(usable_cores() // 2, MAX_DEFAULT_THREADS)
        images = Images(self.dataset, imgsz, self.fit)
        return ScoringLoader(images, batch_size, backend.stride, threads, backend.input_size)

    def detect(self, suppression: Suppression, imgsz: int | None = None) -> list[np.ndarray]:
        """Return each image's (n, 6) x1, y1, x2, y2, confidence, class rows, in its own pixels."""
        self.backend.check_iou(suppression.iou)
        network = partial(self.backend.candidates, augment=self.options.augment)
        suppression = replace(suppression, diou_beta=self.backend.diou_beta)
        inference = Inference(network, suppression, self.merges_classes)
        positions = None
        if not self.single_class:
            positions = class_positions(list(self.backend.names.values()), self.dataset.names)
        found = detect_batches(self.loader(imgsz or self.imgsz), inference, positions=positions)
        return [found[index] for index in range(len(self.dataset))]
