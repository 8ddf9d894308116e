"""What a batch may teach when its images vouch for only some classes. Nothing here waits for the device.

Objectness is blind to class, so a class mask alone would teach unlabelled objects as background. A prediction with no
label is therefore background only as far as the network itself gives it a class that would have been labelled there.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ....data.dataset import Dataset
from ....data.loading.annotations import Batch
from ....models.head import MAX_LOGITS_AT_ONCE, Detect
from ....utils.columns import Tile
from ....utils.loss import ComputeLoss, Matches
from ....utils.loss_terms import EPSILON


def class_families(dataset: Dataset) -> np.ndarray:
    """Return (classes,) numbers that are equal for classes which share an object, directly or through other classes."""
    classes = dataset.class_of_row()
    later_rows = np.flatnonzero(~dataset.opens_object())
    first, second = np.unique([classes[later_rows - 1], classes[later_rows]], axis=1)
    families = np.arange(len(dataset.names))
    while (families[first] != families[second]).any():
        lowest = np.minimum(families[first], families[second])
        np.minimum.at(families, first, lowest)
        np.minimum.at(families, second, lowest)
    return families


class Supervision:
    """Matches batches, with their ignored regions and masks.

    `split` is where the batches come from, and `train` says how the classes are related. Neither is needed unless
    `split` is partly labelled.
    """

    def __init__(self, loss: ComputeLoss, device: torch.device, split: Dataset | None, train: Dataset | None) -> None:
        self.loss = loss
        self.device = device
        if split is None or train is None or split.vouched is None:
            return
        self._vouched = torch.tensor(split.vouched, device=device)
        self._families = torch.tensor(class_families(train), device=device)
        self._has_labels = torch.tensor(train.class_counts() > 0, device=device)
        self._origin_weights = None
        if split.background_weights is not None:
            self._origin_weights = torch.tensor(split.background_weights, device=device)

    def match(self, batch: Batch, grid_shapes: Sequence[Sequence[int]]) -> Matches:
        """Match a batch that is on the device, and say which class targets each object has."""
        matches = self.loss.match(grid_shapes, len(batch.images), batch.targets, self.device, ignore=batch.ignored)
        if batch.origins is None:
            return matches
        vouched = self._vouched[batch.origins[matches.rows]]
        # Classes that never share an object exclude each other. Without these negatives, the classes of two datasets
        # would never be told apart. Of a class with no labels, nothing is known.
        own_family = self._families[matches.classes.byte().argmax(1)]
        is_excluded = (self._families != own_family[:, None]) & self._has_labels
        known_classes = vouched | is_excluded | matches.classes

        # An object with no vouched class was labelled by the model itself, whose boxes would only confirm its errors.
        has_true_box = (vouched & matches.classes).any(1, keepdim=True)
        box_weights = torch.where(has_true_box, matches.weights, 0)
        box_weights = box_weights * (matches.weights.sum() / box_weights.sum().clamp(min=EPSILON))
        return matches._replace(known_classes=known_classes, box_weights=box_weights)

    @torch.no_grad()
    def weigh_background(self, matches: Matches, batch: Batch, head: Detect, features: Sequence[Tensor]) -> Matches:
        """Weigh each prediction as background by its best score for a vouched class over its best for any class."""
        tiles = batch.tiles
        if tiles is None:
            return matches
        origins = tiles[..., Tile.ORIGIN].long()
        is_doubted = ~self._vouched[origins]  # (batch, tiles, classes)
        weights = []
        for scale, feature_map in enumerate(features):
            _, _, height, width = feature_map.shape
            in_tile = _cells_in_tiles(tiles[..., Tile.BOX], height, width)
            images_at_once = max(MAX_LOGITS_AT_ONCE // (height * width * head.na * head.nc), 1)
            parts = []
            for start in range(0, len(tiles), images_at_once):
                part = slice(start, start + images_at_once)
                doubting_tiles = in_tile[part].float() @ is_doubted[part].float()  # mixup lays two over a cell
                parts.append(_vouched_share(head.class_logits(feature_map[part], scale), doubting_tiles > 0))
            shares = torch.cat(parts)
            if self._origin_weights is not None:
                shares = shares * _lowest_tile_weight(in_tile, self._origin_weights[origins])
            weights.append(shares.flatten(0, 1))
        return matches._replace(background=weights)


def _cells_in_tiles(boxes: Tensor, height: int, width: int) -> Tensor:
    """Return (batch, height * width, tiles) bool: which cells overlap the (batch, tiles, 4) normalised xyxy boxes."""
    left, top, right, bottom = boxes[:, None].unbind(-1)
    rows = _overlapped_span(top, bottom, height)
    columns = _overlapped_span(left, right, width)
    return (rows[:, :, None] & columns[:, None]).flatten(1, 2)


def _lowest_tile_weight(in_tile: Tensor, weights: Tensor) -> Tensor:
    """Return (batch, cells, 1) from (batch, cells, tiles) bool and (batch, tiles) weights; 1 outside all tiles."""
    lowest = torch.where(in_tile, weights[:, None], torch.inf).amin(-1, keepdim=True)
    return lowest.nan_to_num(posinf=1.0)


def _overlapped_span(starts: Tensor, stops: Tensor, cell_count: int) -> Tensor:
    """Return (batch, cell_count, tiles) bool along one axis, for (batch, 1, tiles) normalised edges."""
    cells = torch.arange(cell_count, device=starts.device)[:, None]
    return (starts * cell_count < cells + 1) & (stops * cell_count > cells) & (stops > starts)


def _vouched_share(logits: Tensor, is_doubted: Tensor) -> Tensor:
    """Return (batch, cells, anchors) from class logits, (batch, cells, anchors, nc), and (batch, cells, nc) bool."""
    best = logits.amax(-1)
    best_vouched = logits.masked_fill(is_doubted[:, :, None], -torch.inf).amax(-1)
    return (functional.logsigmoid(best_vouched.float()) - functional.logsigmoid(best.float())).exp()
