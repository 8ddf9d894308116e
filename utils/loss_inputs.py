"""What callers hand to ComputeLoss: finding the head, and checking logits, targets and class weights."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

TARGET_RULE = (
    "each target is image, class, cx, cy, w, h: a whole image index below the batch size, a whole class index below "
    "the class count, and a box normalised to 0..1"
)


def is_eager_cpu(tensor: Tensor) -> bool:
    """Say whether reading this tensor's values costs nothing: no device to wait for and no graph to break."""
    return tensor.device.type == "cpu" and not torch.compiler.is_compiling()


def find_head(model: nn.Module) -> Any:
    """Return the detection head, inside any wrappers. It is known by its attributes, so foreign heads do too."""
    modules = model.modules() if isinstance(model, nn.Module) else []
    heads = [module for module in modules if hasattr(module, "anchors") and hasattr(module, "nc")]
    if not heads:
        raise ValueError(
            "the model has no detection head, a module with `nc` and `anchors` of (scales, anchors, 2) in cells. "
            "Without one, use ComputeLoss.from_anchors(anchors, strides, nc)"
        )
    return heads[-1]


def find_attribute(model: nn.Module, name: str) -> Any:
    """Return the outermost module's attribute of this name, or None."""
    return next((getattr(module, name) for module in model.modules() if hasattr(module, name)), None)


def per_class_weights(weights: Any, class_count: int, names: Any = None) -> Tensor:
    """Return (class_count,) weights from a number, a list, or a map by class name or index in which the rest are 1."""
    if isinstance(weights, Mapping):
        names = [names[index] for index in range(len(names))] if names else []
        by_index = [1.0] * class_count
        for key, weight in weights.items():
            key = str(key) if str(key) in names or not str(key).isdecimal() else int(key)  # a hyp file's keys are text
            if key not in names and key not in range(class_count):
                known = f"the classes are {', '.join(names[:20])}" if names else "the model has no `names`"
                raise ValueError(f"cls_pw names the class {key!r}, but {known}")
            by_index[names.index(key) if key in names else int(key)] = weight
        weights = by_index
    weights = torch.as_tensor(weights, dtype=torch.float32).flatten().cpu()
    if len(weights) not in (1, class_count):
        raise ValueError(f"cls_pw has {len(weights)} values for {class_count} classes")
    if not (weights.isfinite() & (weights >= 0)).all():
        raise ValueError("cls_pw must be finite and not negative")
    return weights.expand(class_count).clone()


def raw_logits(preds: Any, anchor_count: int, class_count: int, strides: Sequence[float]) -> list[Tensor]:
    """Return the list of raw logits in a model's training or evaluation output, after checking its layout."""
    if isinstance(preds, tuple | list) and len(preds) == 2 and isinstance(preds[1], tuple | list):
        preds = preds[1]
    preds = list(preds) if isinstance(preds, tuple | list) else [preds]
    shapes = [tuple(p.shape) if isinstance(p, Tensor) else () for p in preds]
    if len(shapes) != len(strides) or not all(
        len(shape) == 5 and (shape[0], shape[1], shape[4]) == (shapes[0][0], anchor_count, class_count + 5)
        for shape in shapes
    ):
        raise ValueError(
            f"predictions must be a list of {len(strides)} raw logit tensors, one a scale, each of (batch, "
            f"{anchor_count} anchors, height, width, 5 + {class_count} classes); got shapes {shapes}"
        )
    for stride, shape, next_stride, next_shape in zip(strides, shapes, strides[1:], shapes[1:], strict=False):
        if (next_stride - stride) * (next_shape[2] - shape[2]) > 0:
            raise ValueError(f"predictions must come in the order of the strides, {strides}; got shapes {shapes}")
    return preds


def checked_targets(targets: Tensor | None, batch_size: int, class_count: int, device: torch.device) -> Tensor:
    """Return fp32 (n, 6) targets on `device`. Wrong values raise at once on a CPU, and asynchronously elsewhere."""
    if targets is None or (isinstance(targets, Tensor) and targets.numel() == 0):
        return torch.zeros(0, 6, device=device)
    if not isinstance(targets, Tensor) or targets.ndim != 2 or targets.shape[1] != 6:
        found = tuple(targets.shape) if isinstance(targets, Tensor) else type(targets).__name__
        raise ValueError(f"targets must be a tensor of (n, 6), not {found}: {TARGET_RULE}")
    targets = targets.detach().to(device, torch.float32, non_blocking=device.type != "cpu")
    indices, boxes = targets[:, :2], targets[:, 2:]
    # Boxes may stick out of the image; ones in pixels, or NaN, may not pass.
    valid = ((indices >= 0) & (indices % 1 == 0)).all(1) & ((boxes >= -1) & (boxes <= 4)).all(1)
    valid = valid & (indices[:, 0] < batch_size) & (indices[:, 1] < class_count) & (boxes[:, 2:] >= 0).all(1)
    if not is_eager_cpu(targets):
        torch._assert_async(valid.all(), TARGET_RULE)
    elif not valid.all():
        row = int((~valid).nonzero()[0])
        values = ", ".join(f"{value:g}" for value in targets[row].tolist())
        raise ValueError(
            f"target {row} is ({values}), with {batch_size} images and {class_count} classes: {TARGET_RULE}"
        )
    return targets
