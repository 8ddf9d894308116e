"""The model that a run starts from: pretrained rows carried over, anchors fitted, biases set."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from ...data.dataset import Dataset, Kind
from ...data.errors import InputError, blame
from ...data.hyp import Hyp
from ...models.blocks import Bottleneck
from ...models.yolo import Model
from ...utils.anchors import anchor_recall, fit_anchors
from ...utils.console import log
from ..class_selection import class_positions
from ..darknet_weights import is_cfg
from ..options.train import TrainOptions
from ..weights import build_model, read_weights


def read_pretrained(options: TrainOptions) -> Model | None:
    darknet_cfg = options.cfg if is_cfg(options.cfg) else None
    return read_weights(options.weights, darknet_cfg, partial_ok=True).model if options.weights else None


def initial_model(options: TrainOptions, source: Model | None, dataset: Dataset, hyp: Hyp) -> Model:
    torch.manual_seed(options.seed)
    own_shape = source is None or (options.cfg and not is_cfg(options.cfg))
    if source is None or own_shape:
        model = build_model(options.cfg or "yolov3.yaml", len(dataset.names), hyp.anchors or None)
    else:
        with blame(options.weights):
            model = Model(source.yaml, nc=len(dataset.names), anchors=hyp.anchors or None)
        if not hyp.anchors:
            model.head.anchors.copy_(source.head.anchors)
    if model.yaml["ch"] != 3:
        raise InputError(f"{options.cfg or options.weights}: training reads RGB images, but `ch` is {model.yaml['ch']}")
    model.names = list(dataset.names)

    first = dataset.opens_object() & (dataset.kinds == Kind.OBJECT)
    scaled = dataset.sizes * (options.imgsz / dataset.sizes.max(1, keepdims=True))
    sizes = dataset.labels[first, 3:5] * scaled[dataset.image_of_row()[first]]
    if not options.noautoanchor:
        placeholders = bool(hyp.anchors) or (own_shape and not isinstance(model.yaml["anchors"], list))
        _fit_anchors(model, sizes, hyp, always=bool(placeholders))
    if hyp.data_priors:
        _set_priors(model, sizes, dataset, options.imgsz, hyp.anchor_t)
    for block in model.modules():
        if isinstance(block, Bottleneck) and block.add:  # a deep network that starts near the identity learns sooner
            nn.init.constant_(block.get_parameter("cv2.bn.weight"), hyp.residual_init)
    if source is not None:
        carry_over(source, model, options.weights)
    return model


def _in_pixels(model: Model) -> np.ndarray:
    return (model.head.anchors * model.stride.view(-1, 1, 1)).numpy()


def _fit_anchors(model: Model, sizes: np.ndarray, hyp: Hyp, always: bool) -> None:
    head, max_ratio = model.head, hyp.anchor_t
    recall = anchor_recall(sizes, _in_pixels(model).reshape(-1, 2), max_ratio)
    if recall >= hyp.anchor_recall and not always:
        return
    fitted = fit_anchors(sizes, head.nl * head.na)
    fitted_recall = anchor_recall(sizes, fitted, max_ratio)
    if fitted_recall < recall and not (always and fitted_recall >= hyp.anchor_recall):
        log.info(f"Anchors kept: they match {recall:.1%} of the objects, and refitted ones no more")
        return
    by_scale = torch.from_numpy(fitted).view_as(head.anchors)[model.stride.argsort().argsort()]
    head.anchors.copy_(by_scale / model.stride.view(-1, 1, 1))
    listed = " ".join(f"{width:.0f}x{height:.0f}" for width, height in fitted)
    log.info(f"Anchors refitted to match {fitted_recall:.1%} of the objects (before, {recall:.1%}): {listed}")


@torch.no_grad()
def _set_priors(model: Model, sizes: np.ndarray, dataset: Dataset, imgsz: int, max_ratio: float) -> None:
    """Start each objectness and class bias at how often it will be true, so that no steps go into learning that."""
    head = model.head
    class_shares = torch.from_numpy((dataset.class_counts() + 1) / (len(sizes) + 2))
    for conv, anchors, stride in zip(head.m, _in_pixels(model), head.strides, strict=True):
        matching = np.array([anchor_recall(sizes, anchor[None], max_ratio) for anchor in anchors])
        claimed = matching * len(sizes) / len(dataset) / (imgsz / stride) ** 2
        bias = conv.bias.view(head.na, head.no)
        bias[:, 4] = torch.from_numpy(claimed.clip(1e-4, 0.1)).logit()
        bias[:, 5:] = class_shares.clamp(max=0.9).logit()


@torch.no_grad()
def carry_over(source: Model, model: Model, file: str) -> None:
    """Copy each body tensor of the same name and shape, and the head's rows by class name."""
    theirs, ours = source.model[:-1].state_dict(), model.model[:-1].state_dict()
    fitting = {key: value for key, value in theirs.items() if key in ours and value.shape == ours[key].shape}
    if not any(value.ndim == 4 for value in fitting.values()):
        raise InputError(f"none of the layers in {file} fits --cfg's model. Drop --cfg to use the file's own")
    model.model[:-1].load_state_dict(fitting, strict=False)

    positions = class_positions(model.names, source.names)
    if source.nc == 1:  # its class row was never trained
        positions = [-1] * model.nc
    shared = [(5 + new, 5 + old) for new, old in enumerate(positions) if old >= 0]
    new_rows, old_rows = map(list, zip(*[(row, row) for row in range(5)], *shared, strict=True))
    head, old_head = model.head, source.head
    same_layout = (head.na, head.darknet) == (old_head.na, old_head.darknet)
    copied = 0
    for conv, stride in zip(head.m, head.strides, strict=True):
        old = old_head.m[old_head.strides.index(stride)] if stride in old_head.strides else None
        if same_layout and old is not None and old.in_channels == conv.in_channels:
            copied += 1
            for new_tensor, old_tensor in ((conv.weight, old.weight), (conv.bias, old.bias)):
                new_tensor.view(head.na, head.no, -1)[:, new_rows] = old_tensor.view(head.na, old_head.no, -1)[
                    :, old_rows
                ]
    classes = len(shared) if copied else 0
    log.info(f"From {file}: {len(fitting)} of {len(ours)} body tensors, and {classes} of {model.nc} classes by name")


def freeze(model: Model, layers: Sequence[int] | None) -> None:
    """Stop training these layers. One number means that many from the start."""
    if not layers:
        return
    numbers = range(layers[0]) if len(layers) == 1 else layers
    if max(numbers, default=0) >= len(model.model):
        raise InputError(f"--freeze {' '.join(map(str, layers))}: the model's layers are 0 to {len(model.model) - 1}")
    for number in numbers:
        model.model[number].requires_grad_(False)
    if not any(parameter.requires_grad for parameter in model.parameters()):
        raise InputError("--freeze leaves nothing to train")
