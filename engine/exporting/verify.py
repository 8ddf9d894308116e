"""Comparing an export's output with its source's."""

import cv2
import numpy as np
import torch
from torch import Tensor

from ...utils.boxes import xywh_to_xyxy

TOLERANCES = {"fp32": 0.005, "fp16": 0.05, "int8": 0.25}
CONFIDENT_BOXES = 50


def pattern_images(count: int, size: tuple[int, int]) -> Tensor:
    """Return (count, height, width, 3) uint8 images of (width, height), with blobs of several sizes and fine noise."""
    random = np.random.default_rng(0)
    layers = [
        [cv2.resize(random.integers(0, 85, (cells, cells, 3), np.uint8), size) for cells in (4, 16, 64)]
        for _ in range(count)
    ]
    return torch.from_numpy(np.sum(layers, 1, np.uint8))


def _differences(found: Tensor, expected: Tensor, box_sizes: Tensor) -> Tensor:
    """The largest difference in each row: of a score, or of a coordinate as a share of its box's size."""
    difference = (found - expected).abs().nan_to_num(nan=1.0)
    size = box_sizes.amax(-1).clamp(min=32)
    return torch.maximum(difference[..., :4].amax(-1) / size, difference[..., 4:].amax(-1))


def decoded_difference(found: Tensor, expected: Tensor, precision: str) -> float:
    """Return how far two (batch, boxes, 5 + nc) outputs are apart: at worst, or for INT8 over the best boxes."""
    if found.shape != expected.shape:
        return float("inf")
    differences = _differences(found, expected, expected[..., 2:4]).flatten()
    if precision != "int8":
        return differences.max().item()
    confident = expected[..., 4].flatten().topk(min(CONFIDENT_BOXES, len(differences))).indices
    return differences[confident].mean().item()


def detections_difference(found: Tensor, expected: Tensor, conf: float, precision: str) -> float:
    """Compare (batch, n, 6) detections with the decoded boxes that they should come from.

    Which of two near rivals survives is a matter of rounding. So each detection is compared with the nearest box,
    and each image's highest confidence with the source's.
    """
    differences = []
    for detections, decoded in zip(found, expected, strict=True):
        confidences = decoded[:, 4:5] * decoded[:, 5:]
        differences.append((detections[0, 4].clamp(min=conf) - confidences.max().clamp(min=conf)).abs())
        corners = xywh_to_xyxy(decoded[:, :4])
        for row in detections[detections[:, 4] > 0][:CONFIDENT_BOXES]:
            rivals = torch.cat([corners, confidences[:, int(row[5]), None]], 1)
            differences.append(_differences(row[:5], rivals, decoded[:, 2:4]).min())
    stacked = torch.stack(differences)
    return (stacked.mean() if precision == "int8" else stacked.max()).item()
