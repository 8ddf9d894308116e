"""Running a PyTorch network for inference, on the fast path."""

from copy import deepcopy

import torch
from torch import Tensor

from ...models.blocks import Conv
from ...models.cpu.winograd import WinogradConv, suits_winograd, winograd_is_faster
from ...models.yolo import Model
from ..weights.checkpoint import Weights
from .base import Metadata, Network


def for_inference(
    model: Model, device: torch.device, dtype: torch.dtype, *, copy: bool = True, fuse: bool = True
) -> Model:
    """Return the model fused, channels_last and frozen, its body in `dtype`. The head and its anchors stay fp32.

    Call `candidates` or `decoded` on the result. Without `copy`, the given model itself is changed.
    """
    model = (deepcopy(model) if copy else model).to(device).requires_grad_(False).eval()
    if fuse:
        model.fuse()
        if winograd_is_faster(device, dtype):
            for unit in list(model.modules()):
                if isinstance(unit, Conv) and suits_winograd(unit.conv):
                    unit.conv = WinogradConv(unit.conv, dtype)  # type: ignore[arg-type]
    model.model[:-1].to(dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return model


@torch.no_grad()
def candidates(model: Model, images: Tensor, min_objectness: float) -> tuple[Tensor, Tensor]:
    """The sparse route: image indices (n,) and decoded fp32 rows (n, 5 + nc), ready for `Suppression`."""
    return model.head.candidates(model.features(images), min_objectness)


@torch.no_grad()
def decoded(model: Model, images: Tensor) -> tuple[Tensor, list[Tensor]]:
    """The dense route: fp32 (batch, boxes, 5 + nc) and the raw logits."""
    return model.head([features.float() for features in model.features(images)])


def metadata_of(weights: Weights) -> Metadata:
    names, stride = list(weights.model.names), int(weights.model.stride.max())
    return Metadata(names, stride, weights.imgsz, weights.multi_label, weights.thresholds, weights.run)


class TorchNetwork(Network):
    """A `Model` on the fast path."""

    def __init__(self, weights: Weights, device: torch.device, dtype: torch.dtype, *, copy: bool, fuse: bool) -> None:
        super().__init__(metadata_of(weights), device, dtype)
        self.model = for_inference(weights.model, device, dtype, copy=copy, fuse=fuse)

    def forward(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        return decoded(self.model, images.to(self.device, self.dtype, memory_format=torch.channels_last))

    def candidates(self, images: Tensor, min_objectness: float) -> tuple[Tensor, Tensor]:
        return candidates(self.model, images, min_objectness)
