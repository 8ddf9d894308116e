"""The Detect head, with a dense route for general use and sparse routes for training and inference."""

import math
from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

# The columns of an anchor's logits, and of its decoded row.
BOX = slice(0, 4)
CENTRE = slice(0, 2)
CENTRE_X = 0
SIZE = slice(2, 4)
OBJECTNESS = 4
FIRST_CLASS = 5

SCREENING_MARGIN = 0.25  # in logits: more than half precision can be off by
MANY_CLASSES = 1000
MAX_LOGITS_AT_ONCE = 2**26

# The initial biases expect this many objects per scale in an image of this size, and this sum of class probabilities.
PRIOR_OBJECTS = 8
PRIOR_IMAGE_SIZE = 640
PRIOR_CLASS_SUM = 0.6


def _by_cell(features: Tensor) -> Tensor:
    """Reshape (batch, channels, height, width) to (cells, channels). For channels_last input, it is a view."""
    return features.permute(0, 2, 3, 1).flatten(0, 2)


def _all_logits(features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Apply a 1x1 convolution's (outputs, channels) weight to (cells, channels).

    A CPU does it in fp32: in half precision, oneDNN would compile and keep kernels for each new number of cells.
    """
    dtype = weight.dtype if features.is_cpu else features.dtype
    with torch.autocast("cpu", enabled=False):
        return functional.linear(features.to(dtype), weight.to(dtype)) + bias


def _above_or_nan(values: Tensor, threshold: float) -> tuple[Tensor, ...]:
    """Return the indices of these values. NaN passes, so that a broken network does not look like an empty image."""
    rejected = values <= threshold
    return (~rejected).nonzero(as_tuple=True)


class _ObjectnessAndGather(torch.autograd.Function):
    """Objectness at every cell and the features of a few, with one dense gradient instead of two and their sum."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(features, weight, cells)
        return functional.linear(features, weight), features.index_select(0, cells)

    @staticmethod
    def backward(ctx: Any, objectness_grad: Tensor, gathered_grad: Tensor) -> tuple[Tensor, Tensor, None]:
        features, weight, cells = ctx.saved_tensors
        objectness_grad = objectness_grad.to(weight.dtype)
        features_grad = objectness_grad @ weight
        features_grad.index_add_(0, cells, gathered_grad)
        weight_grad = objectness_grad.T @ features
        return features_grad, weight_grad, None


class Detect(nn.Module):
    """One 1x1 convolution per scale. For each anchor it gives tx, ty, tw, th, objectness and one logit per class.

    Args:
        nc: The number of classes.
        anchors: One list per scale of width, height, width, height, ... in pixels.
        channels: The channels of each scale's feature map.
        strides: The stride of each scale's feature map.
        darknet: Whether sizes are exponential, as in Darknet's own files without `new_coords`.
        scale_x_y: Per scale, the width in cells of the range that a centre can lie in. By default it is 2, or 1 with
            `darknet`.

    Attributes:
        anchors: (scales, anchors, 2), in cells.
        nl, na, no: The number of scales, of anchors per scale and of outputs per anchor, as in ultralytics/yolov3.
    """

    anchors: Tensor
    max_size_logit = 8.0  # Darknet's sizes are exp(logit), which must not overflow

    def __init__(
        self,
        nc: int,
        anchors: Sequence[Sequence[float]],
        channels: Sequence[int],
        strides: Sequence[float],
        darknet: bool = False,
        scale_x_y: Sequence[float] | None = None,
    ) -> None:
        super().__init__()
        self.nc = nc
        self.no = FIRST_CLASS + nc
        self.nl = len(anchors)
        self.na = len(anchors[0]) // 2
        self.darknet = darknet
        self.scale_x_y = tuple(scale_x_y or [1 if darknet else 2] * self.nl)
        self.strides = tuple(float(stride) for stride in strides)
        self.stride = torch.tensor(self.strides, device="cpu")

        in_pixels = torch.tensor(anchors, dtype=torch.float32, device="cpu").view(self.nl, self.na, 2)
        self.register_buffer("anchors", in_pixels / self.stride.view(-1, 1, 1))
        self.m: Any = nn.ModuleList(nn.Conv2d(width, self.na * self.no, 1) for width in channels)
        for scale in range(self.nl):
            self._add_priors(scale)

    def anchors_in_pixels(self) -> Tensor:
        """Return the anchors' widths and heights, (scales, anchors, 2), on the CPU."""
        return self.anchors.cpu() * self.stride.view(-1, 1, 1)

    def _weight_and_bias(self, scale: int) -> tuple[Tensor, Tensor]:
        """Return a scale's convolution as a linear layer: (anchors * outputs, channels) and (anchors * outputs,)."""
        conv: nn.Conv2d = self.m[scale]
        return conv.weight.flatten(1), cast(Tensor, conv.bias)

    def _objectness_rows(self, tensor: Tensor) -> Tensor:
        return tensor[OBJECTNESS :: self.no]

    def _add_priors(self, scale: int) -> None:
        bias = self.m[scale].bias
        if bias.is_meta:
            return
        bias = bias.detach().view(self.na, self.no)
        cells = (PRIOR_IMAGE_SIZE / self.strides[scale]) ** 2
        bias[:, OBJECTNESS] += math.log(PRIOR_OBJECTS / cells)
        if self.nc > 1:
            bias[:, FIRST_CLASS:] += math.log(PRIOR_CLASS_SUM / (self.nc - 1))

    def forward(self, features: Sequence[Tensor]) -> list[Tensor] | tuple[Tensor, list[Tensor]]:
        """Return the raw logits, (batch, anchors, height, width, 5 + nc) per scale.

        In evaluation, return `(decoded, raw)`. `decoded` is fp32 (batch, boxes, 5 + nc): cx, cy, w, h in pixels,
        objectness, class probabilities.
        """
        raw = []
        for conv, x in zip(self.m, features, strict=True):
            batch, _, height, width = x.shape
            logits = conv(x).reshape(batch, self.na, self.no, height, width)
            raw.append(logits.permute(0, 1, 3, 4, 2).contiguous())
        if self.training:
            return raw

        decoded = []
        for scale, (logits, anchors) in enumerate(zip(raw, self.anchors, strict=True)):
            rows = torch.arange(logits.shape[2], device=logits.device)
            columns = torch.arange(logits.shape[3], device=logits.device)
            y, x = torch.meshgrid(rows, columns, indexing="ij")
            positions = torch.stack([x, y], -1)
            boxes = self.decode(logits, positions, anchors[:, None, None], scale)
            decoded.append(boxes.flatten(1, 3))
        return torch.cat(decoded, 1), raw

    def at_cells(self, features: Sequence[Tensor], cells: Sequence[Tensor]) -> tuple[list[Tensor], Tensor]:
        """Return what the loss needs: objectness logits everywhere, and all logits at the matched cells only.

        `cells` has, for each scale, indices into its flattened (batch, height, width) grid. The result is
        `(batch * height * width, anchors)` per scale, and `(all cells, anchors, 5 + nc)`.
        """
        objectness = []
        matched = []
        for scale, x in enumerate(features):
            weight, bias = self._weight_and_bias(scale)
            objectness_weight = self._objectness_rows(weight).to(x.dtype)
            dense, gathered = _ObjectnessAndGather.apply(_by_cell(x), objectness_weight, cells[scale])
            objectness.append(dense + self._objectness_rows(bias))
            matched.append(_all_logits(gathered, weight, bias))
        return objectness, torch.cat(matched).unflatten(1, (self.na, self.no))

    def class_logits(self, feature_map: Tensor, scale: int) -> Tensor:
        """Return one scale's class logits at every cell: (batch, height * width, anchors, nc)."""
        weight, bias = self._weight_and_bias(scale)
        class_weight = weight.unflatten(0, (self.na, self.no))[:, FIRST_CLASS:].flatten(0, 1)
        class_bias = bias.view(self.na, self.no)[:, FIRST_CLASS:].flatten()
        dtype = feature_map.dtype
        logits = functional.linear(_by_cell(feature_map), class_weight.to(dtype), class_bias.to(dtype))
        return logits.view(len(feature_map), -1, self.na, self.nc)

    def candidates(self, features: Sequence[Tensor], min_objectness: float) -> tuple[Tensor, Tensor]:
        """Return the image indices (n,) and decoded rows (n, 5 + nc) of the boxes above `min_objectness`.

        Confidence never exceeds objectness, so no other box can be detected. Cells are screened in the precision of
        the features, and those that pass are computed in the head's own. With more than MANY_CLASSES, rows are large,
        so a box's best confidence must be above `min_objectness` too.
        """
        min_logit = torch.tensor(float(min_objectness)).logit().item() - SCREENING_MARGIN
        images = []
        rows = []
        for scale, x in enumerate(features):
            height, width = x.shape[2:]
            x = _by_cell(x)
            weight, bias = self._weight_and_bias(scale)

            objectness_weight = self._objectness_rows(weight).to(x.dtype)
            screened = functional.linear(x, objectness_weight) + self._objectness_rows(bias)
            (cells,) = _above_or_nan(screened.amax(1), min_logit)

            for part in cells.split(max(MAX_LOGITS_AT_ONCE // len(weight), 1)):
                logits = functional.linear(x[part].to(weight.dtype), weight, bias)
                logits = logits.unflatten(1, (self.na, self.no))
                ceiling = logits[..., OBJECTNESS].float().sigmoid()
                if self.nc > MANY_CLASSES:
                    ceiling = ceiling * logits[..., FIRST_CLASS:].amax(-1).float().sigmoid()
                passed, anchor = _above_or_nan(ceiling, min_objectness)

                kept = part[passed]
                positions = torch.stack([kept % width, kept // width % height], 1)
                images.append(kept // (height * width))
                anchors = self.anchors[scale, anchor]
                rows.append(self.decode(logits[passed, anchor], positions, anchors, scale))
        return torch.cat(images), torch.cat(rows)

    def decode(self, logits: Tensor, positions: Tensor, anchors: Tensor, scale: int) -> Tensor:
        """Decode a scale's (..., 5 + nc) logits, given the (x, y) of their cells and their anchors in cells.

        Exports trace this. So it creates no tensor, whose device a trace would record, and it slices, because
        OpenCV 4 cannot read ONNX's Split.
        """
        logits = logits.float()
        probabilities = logits.sigmoid()
        centre = probabilities[..., CENTRE]
        scores = probabilities[..., OBJECTNESS:]
        scale_x_y = self.scale_x_y[scale]
        if scale_x_y != 1:
            centre = scale_x_y * centre - (scale_x_y - 1) / 2
        if self.darknet:
            size = logits[..., SIZE].clamp(max=self.max_size_logit).exp()
        else:
            size = (2 * probabilities[..., SIZE]) ** 2
        if self.nc == 1:  # the class logit is never trained, so consumers that multiply by it must get 1
            scores = functional.pad(probabilities[..., OBJECTNESS:FIRST_CLASS], (0, 1), value=1.0)

        stride = self.strides[scale]
        centre = (centre + positions) * stride
        size = size * (anchors.float() * stride)
        return torch.cat([centre, size, scores], -1)
