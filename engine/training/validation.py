"""Validation between epochs, shared out among the ranks."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...data.loading.image_cache import Images
from ...data.loading.scoring_loader import ScoringBatch, ScoringLoader
from ...models.yolo import Model
from ...utils.loss import ComputeLoss
from ...utils.metrics.scores import Metrics, score_detections
from ...utils.process import usable_cores
from ..backends.pytorch import for_inference
from ..devices import cudnn_tuning, network_input
from ..evaluation.scoring import VALIDATION, detect_split, truths_of
from .distributed import World


class Outcome(NamedTuple):
    metrics: Metrics
    losses: list[float]  # box, objectness, class
    detections: list[np.ndarray]  # an image: (n, 6) x1, y1, x2, y2, confidence, class


class Validation:
    """Every rank gets the same outcome, so all of them make the same decisions from it."""

    def __init__(
        self, images: Images, batch_size: int, stride: int, loss: ComputeLoss, world: World, dtype: torch.dtype
    ) -> None:
        threads = min(usable_cores() // (2 * world.local_size), 8)
        self.loader = ScoringLoader(images, batch_size, stride, threads, rank=world.rank, ranks=world.size)
        self.truths = truths_of(images.dataset)
        self.loss, self.world, self.dtype = loss, world, dtype

    @torch.no_grad()
    @cudnn_tuning(False)
    def __call__(self, model: Model) -> Outcome:
        device = self.world.device
        self.world.copy_from_leader(model.buffers())  # each rank has seen its own BatchNorm statistics
        network = for_inference(model, device, self.dtype)
        losses = torch.zeros(3, device=device)

        def candidates(batch: ScoringBatch) -> tuple[Tensor, Tensor]:
            features = network.features(network_input(batch.images, device, self.dtype))
            matches = self.loss.match([x.shape[2:] for x in features], len(batch.indices), batch.targets, device)
            items = self.loss.score(*network.head.at_cells(features, matches.cells), matches)[1]
            losses.add_(items, alpha=len(batch.indices))
            return network.head.candidates(features, VALIDATION.min_conf)

        shares = self.world.gather((detect_split(self.loader, candidates, VALIDATION), losses.cpu().numpy()))
        found = {index: rows for share, _ in shares for index, rows in share.items()}
        detections = [found[index] for index in range(len(self.truths))]
        metrics = score_detections(self.truths, detections, model.names)
        return Outcome(metrics, (np.sum([share for _, share in shares], 0) / len(detections)).tolist(), detections)
