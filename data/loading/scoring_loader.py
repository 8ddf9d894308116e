"""Validation batches. Each image has a shape of its own, so its result depends on neither batch size nor ranks."""

from collections import defaultdict, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...utils.boxes import xywh_to_xyxy, xyxy_to_xywh
from ..letterbox import Letterbox, padded_size, scaled_size
from .image_cache import Images
from .loader import stack_targets


class ScoringBatch(NamedTuple):
    indices: list[int]
    letterboxes: list[Letterbox]
    images: Tensor  # (batch, height, width, 3) uint8 RGB
    targets: Tensor  # (n, 6): image, class, cx, cy, w, h, normalised to the canvas; rows of zeros are padding


class ScoringLoader:
    """Images scaled to `images.imgsz`, with half a stride of border as in ultralytics/yolov3, or on a fixed canvas."""

    def __init__(
        self,
        images: Images,
        batch_size: int,
        stride: int,
        threads: int,
        canvas: tuple[int, int] | None = None,
        rank: int = 0,
        ranks: int = 1,
    ) -> None:
        self.images, self.threads = images, max(threads, 1)
        self.letterboxes: dict[int, Letterbox] = {}
        by_canvas = defaultdict(list)
        for index in range(rank, len(images.dataset), ranks):
            size = tuple(images.dataset.sizes[index].tolist())
            scaled = scaled_size(size, canvas or (images.imgsz, images.imgsz))
            self.letterboxes[index] = Letterbox(size, scaled, canvas or padded_size(scaled, stride, stride // 2))
            by_canvas[self.letterboxes[index].canvas].append(index)
        self.batches = [
            same[start : start + batch_size] for same in by_canvas.values() for start in range(0, len(same), batch_size)
        ]

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[ScoringBatch]:
        """Threads make the next batches meanwhile; decoding and resizing release the GIL."""
        with ThreadPoolExecutor(self.threads) as pool:
            pending: deque[Future[ScoringBatch]] = deque()
            for indices in self.batches:
                pending.append(pool.submit(self._make, indices))
                if len(pending) > self.threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

    def _make(self, indices: list[int]) -> ScoringBatch:
        letterboxes = [self.letterboxes[index] for index in indices]
        width, height = letterboxes[0].canvas
        pictures = torch.empty(len(indices), height, width, 3, dtype=torch.uint8)
        labels = []
        for index, letterbox, out in zip(indices, letterboxes, pictures.numpy(), strict=True):
            letterbox.draw(self.images[index], out)
            rows = self.images.dataset.targets(index)
            boxes = xyxy_to_xywh(letterbox.to_canvas(xywh_to_xyxy(rows[:, 1:]))) / (width, height, width, height)
            labels.append(np.column_stack([rows[:, 0], boxes]))
        return ScoringBatch(indices, letterboxes, pictures, stack_targets(labels))
