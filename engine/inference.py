"""Running a PyTorch network for inference, on the fast path."""

from copy import deepcopy

import torch
from torch import Tensor

from ..models.yolo import Model


def for_inference(model: Model, device: torch.device, dtype: torch.dtype, *, copy: bool = True) -> Model:
    """Return the model fused, channels_last and frozen, its body in `dtype`. The head and its anchors stay fp32.

    Call `candidates` or `decoded` on the result. Without `copy`, the given model itself is changed.
    """
    model = (deepcopy(model) if copy else model).to(device).requires_grad_(False).fuse()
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
