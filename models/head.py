"""The Detect head, with a dense route for anyone and sparse routes for training and inference."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

OBJECTNESS = 4  # its column, after tx, ty, tw, th
MAX_DARKNET_EXPONENT = 8.0
SCREENING_MARGIN = 0.25  # in logits: more than half precision can be off by


def _by_cell(features: Tensor) -> Tensor:
    """(batch, channels, height, width) to (cells, channels); a view for channels_last input."""
    return features.permute(0, 2, 3, 1).flatten(0, 2)


def _all_logits(features: Tensor, conv: Any) -> Tensor:
    """Apply a 1x1 convolution to (cells, channels).

    A CPU does it in fp32: in half precision, oneDNN would compile and keep kernels for each new number of cells.
    """
    dtype = conv.weight.dtype if features.is_cpu else features.dtype
    with torch.autocast("cpu", enabled=False):
        return functional.linear(features.to(dtype), conv.weight.flatten(1).to(dtype)) + conv.bias


class _ObjectnessAndGather(torch.autograd.Function):
    """Objectness at every cell and the features of a few, with one dense gradient in place of two and their sum."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(features, weight, cells)
        return functional.linear(features, weight), features.index_select(0, cells)

    @staticmethod
    def backward(ctx: Any, objectness_grad: Tensor, gathered_grad: Tensor) -> tuple[Tensor, Tensor, None]:
        features, weight, cells = ctx.saved_tensors
        objectness_grad = objectness_grad.to(weight.dtype)
        return (objectness_grad @ weight).index_add_(0, cells, gathered_grad), objectness_grad.T @ features, None


class Detect(nn.Module):
    """One 1x1 convolution a scale, giving tx, ty, tw, th, objectness and a logit a class for each anchor.

    `anchors` is (scales, anchors, 2) in cells. With `darknet`, boxes decode as in Darknet's own files.
    """

    anchors: Tensor
    m: Any

    def __init__(
        self, nc: int, anchors: Sequence[Any], channels: Sequence[int], strides: Sequence[float], darknet: bool = False
    ) -> None:
        """`anchors` has one list a scale of width, height, width, height, ... in pixels."""
        super().__init__()
        self.nc, self.no = nc, nc + 5
        self.nl, self.na = len(anchors), len(anchors[0]) // 2
        self.darknet = darknet
        self.strides = tuple(float(stride) for stride in strides)
        self.stride = torch.tensor(self.strides, device="cpu")
        in_pixels = torch.tensor(anchors, dtype=torch.float32, device="cpu").view(self.nl, self.na, 2)
        self.register_buffer("anchors", in_pixels / self.stride.view(-1, 1, 1))
        self.m = nn.ModuleList(nn.Conv2d(width, self.na * self.no, 1) for width in channels)
        for scale, stride in enumerate(self.strides):
            conv: Any = self.m[scale]
            if not conv.bias.is_meta:
                bias = conv.bias.detach().view(self.na, self.no)
                bias[:, OBJECTNESS] += math.log(8 / (640 / stride) ** 2)
                bias[:, OBJECTNESS + 1 :] += math.log(0.6 / (nc - 1)) if nc > 1 else 0

    def forward(self, features: Sequence[Tensor]) -> list[Tensor] | tuple[Tensor, list[Tensor]]:
        """Return raw logits, (batch, anchors, height, width, 5 + nc) a scale.

        In evaluation return `(decoded, raw)`; `decoded` is fp32 (batch, boxes, 5 + nc): cx, cy, w, h in pixels,
        objectness, class probabilities.
        """
        raw = [
            conv(x).reshape(x.shape[0], self.na, self.no, *x.shape[2:]).permute(0, 1, 3, 4, 2).contiguous()
            for conv, x in zip(self.m, features, strict=True)
        ]
        if self.training:
            return raw
        decoded = []
        for logits, anchors, stride in zip(raw, self.anchors, self.strides, strict=True):
            rows, columns = (torch.arange(logits.shape[axis], device=logits.device) for axis in (2, 3))
            cells = torch.stack(torch.meshgrid(rows, columns, indexing="ij")[::-1], -1)
            decoded.append(self._decode(logits, cells, anchors[:, None, None], stride).flatten(1, 3))
        return torch.cat(decoded, 1), raw

    def at_cells(self, features: Sequence[Tensor], cells: Sequence[Tensor]) -> tuple[list[Tensor], Tensor]:
        """Return what the loss needs: objectness logits everywhere, and all logits at the matched cells only.

        `cells` has, for each scale, indices into its flattened (batch, height, width) grid. The result is
        `(batch * height * width, anchors)` a scale, and `(all cells, anchors, 5 + nc)`.
        """
        objectness, matched = [], []
        for conv, x, index in zip(self.m, features, cells, strict=True):
            weight = conv.weight.flatten(1)[OBJECTNESS :: self.no].to(x.dtype)
            dense, gathered = _ObjectnessAndGather.apply(_by_cell(x), weight, index)
            objectness.append(dense + conv.bias[OBJECTNESS :: self.no])
            matched.append(_all_logits(gathered, conv))
        return objectness, torch.cat(matched).unflatten(1, (self.na, self.no))

    def candidates(self, features: Sequence[Tensor], min_objectness: float) -> tuple[Tensor, Tensor]:
        """Return the image indices (n,) and decoded rows (n, 5 + nc) of the boxes above `min_objectness`.

        Confidence never exceeds objectness, so no other box can be detected. Cells are screened in the features'
        precision; those that pass are computed in the head's own.
        """
        floor = torch.tensor(float(min_objectness)).logit().item() - SCREENING_MARGIN
        images, rows = [], []
        for conv, x, anchors, stride in zip(self.m, features, self.anchors, self.strides, strict=True):
            height, width = x.shape[2:]
            x, weight, bias = _by_cell(x), conv.weight.flatten(1), conv.bias
            objectness = functional.linear(x, weight[OBJECTNESS :: self.no].to(x.dtype)) + bias[OBJECTNESS :: self.no]
            cells = (objectness.amax(1) > floor).nonzero()[:, 0]
            logits = functional.linear(x[cells].to(weight.dtype), weight, bias).unflatten(1, (self.na, self.no))
            row, anchor = (logits[..., OBJECTNESS].float().sigmoid() > min_objectness).nonzero(as_tuple=True)
            cells = cells[row]
            positions = torch.stack([cells % width, cells // width % height], 1)
            images.append(cells // (height * width))
            rows.append(self._decode(logits[row, anchor], positions, anchors[anchor], stride))
        return torch.cat(images), torch.cat(rows)

    def _decode(self, logits: Tensor, cells: Tensor, anchors: Tensor, stride: float) -> Tensor:
        """Decode (..., 5 + nc) logits, given their cells' (x, y) and their anchors in cells."""
        logits = logits.float()
        centre, size, scores = logits.sigmoid().split([2, 2, 1 + self.nc], -1)
        if self.darknet:
            size = logits[..., 2:4].clamp(max=MAX_DARKNET_EXPONENT).exp()
        else:
            centre, size = 2 * centre - 0.5, (2 * size) ** 2
        if self.nc == 1:  # the class logit is never trained, so consumers that multiply by it must get 1
            scores = torch.cat([scores[..., :1], torch.ones_like(scores[..., :1])], -1)
        return torch.cat([(centre + cells) * stride, size * (anchors.float() * stride), scores], -1)
