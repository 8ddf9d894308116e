"""Which predictions answer for which objects. All scales at once, in fixed shapes, without waiting on the host."""

from typing import NamedTuple

import torch
from torch import Tensor

SLOTS = 3  # an object's own cell, its nearer horizontal neighbour and its nearer vertical one


class Assignment(NamedTuple):
    """Every (scale, slot, target) combination; `votes` says which are real."""

    cells: Tensor  # (scales, slots, n, 2) int64: column, row
    boxes: Tensor  # (scales, slots, n, 4): centre relative to the cell, and size, in cells
    votes: Tensor  # (scales, slots, n, anchors) int64: how many times the match counts, usually 0 or 1


def assign(boxes: Tensor, anchors: Tensor, grids: Tensor, max_ratio: float, neighbours: bool = True) -> Assignment:
    """Match (n, 4) normalised cx, cy, w, h boxes to (scales, anchors, 2) anchors, given in cells.

    `grids` is (scales, 2): width, height in cells. A box of zero size matches nothing, so it can serve as padding.
    """
    grids = grids[:, None]
    centres, sizes = boxes[:, :2] * grids, boxes[:, 2:] * grids
    ratios = sizes[:, :, None] / anchors[:, None]
    fits = torch.maximum(ratios, 1 / ratios).amax(-1) < max_ratio

    from_each_edge = torch.stack([centres, grids - centres])
    before, after = (from_each_edge % 1 < 0.5) & (from_each_edge > 1) & neighbours
    # A centre on a grid line has both neighbours, and the one after it is its own cell, which so counts again.
    slot_votes = torch.cat([1 + (before & after).sum(-1, keepdim=True), before | after], -1).transpose(1, 2)

    axis_of_slot = torch.eye(SLOTS, device=boxes.device)[:, None, 1:]
    shifted = centres[:, None] + (0.5 - before.float())[:, None] * axis_of_slot
    cells = torch.minimum(shifted.trunc().clamp(min=0), grids[:, None] - 1)
    relative = torch.cat([centres[:, None] - cells, sizes[:, None].expand_as(cells)], -1)
    return Assignment(cells.long(), relative, slot_votes[..., None] * fits[:, None])


def merge_labels(targets: Tensor, class_count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Find the rows of (n, 6) fp32 targets that are one object: those of one image with exactly the same box.

    Returns the targets reordered, whether each row is its object's first (n,), and its object's multi-hot classes
    (n, class_count) as bool.
    """
    # Equal boxes have equal bits, so two 64-bit keys stand for the four coordinates.
    bits = targets[:, 2:].contiguous().view(torch.int32).long()
    keys = bits[:, :2] * 2**32 + bits[:, 2:]
    order = keys[:, 0].argsort(stable=True)
    for key in (keys[:, 1], targets[:, 0]):
        order = order[key[order].argsort(stable=True)]
    targets = targets[order]

    differs = targets != targets.roll(1, 0)
    first = differs[:, 0] | differs[:, 2:].any(1) | (torch.arange(len(targets), device=targets.device) == 0)
    objects = first.cumsum(0) - 1
    hot = torch.zeros(len(targets) * class_count, dtype=torch.bool, device=targets.device)
    hot = hot.scatter(0, objects * class_count + targets[:, 1].long(), True)
    return targets, first, hot.view(len(targets), class_count)[objects]
