"""The elementwise formulas of the loss."""

import math

import torch
from torch import Tensor
from torch.nn import functional

EPSILON = 1e-7
FOCAL_ALPHA = 0.25


def complete_iou(centres: Tensor, sizes: Tensor, true_centres: Tensor, true_sizes: Tensor) -> Tensor:
    """Return the CIoU (...) of boxes given as (..., 2) centres and sizes. Zero sizes give finite gradients."""
    offsets = centres - true_centres
    # Along each axis two boxes overlap by their mean size less `slack`, and span their mean size plus it.
    slack = torch.maximum(offsets.abs(), (sizes - true_sizes).abs() / 2)
    mean_sizes = (sizes + true_sizes) / 2
    overlap_x, overlap_y = (mean_sizes - slack).clamp(min=0).unbind(-1)
    (width, height), (true_width, true_height) = sizes.unbind(-1), true_sizes.unbind(-1)
    shared = overlap_x * overlap_y
    iou = shared / (width * height + true_width * true_height - shared + EPSILON)

    distance = offsets.square().sum(-1) / ((mean_sizes + slack).square().sum(-1) + EPSILON)
    angle = (true_width / (true_height + EPSILON)).atan() - (width / (height + EPSILON)).atan()
    aspect = 4 / math.pi**2 * angle.square()
    aspect_weight = (aspect / (aspect - iou + 1).clamp(min=EPSILON)).detach()
    return iou - distance - aspect_weight * aspect


def binary_loss(logits: Tensor, targets: Tensor, pos_weight: Tensor | None, gamma: float) -> Tensor:
    """Return BCE with logits for each element, or focal loss when `gamma` is positive."""
    loss = functional.binary_cross_entropy_with_logits(logits, targets, pos_weight=pos_weight, reduction="none")
    if gamma <= 0:
        return loss
    miss = torch.lerp(logits.sigmoid(), (-logits).sigmoid(), targets)
    # Without the floor, a gamma under 1 has an infinite slope at a saturated correct logit.
    return loss * (1 - FOCAL_ALPHA + (2 * FOCAL_ALPHA - 1) * targets) * miss.clamp(min=1e-12) ** gamma
