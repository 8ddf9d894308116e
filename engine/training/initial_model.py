"""The model that a run starts from: pretrained rows carried over, anchors fitted, biases set."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from ...data.dataset import Dataset
from ...data.hyp import Hyp
from ...models.blocks import Bottleneck
from ...models.spec import is_cfg
from ...models.yolo import Model
from ...utils.anchors import anchor_recall, fit_anchors
from ...utils.console import log
from ...utils.errors import InputError, as_input_error
from ..options.train import TrainOptions
from ..weights.locate import build_model, check_cfg_is_used, locate_weights, read_weights
from .transfer import Transfer


def untrained_model(options: TrainOptions, names: list[str], anchor_count: float) -> tuple[Model, Transfer | None]:
    """Return the network to train and, with `--weights`, what will carry over into it."""
    torch.manual_seed(options.seed)
    darknet_cfg = options.cfg if is_cfg(options.cfg) else None
    weights = None
    if options.weights:
        path = locate_weights(options.weights)
        check_cfg_is_used(darknet_cfg, [path])
        weights = read_weights(path, darknet_cfg, partial_ok=True)
    if weights and (darknet_cfg or not options.cfg):
        with as_input_error(options.weights):
            model = Model(weights.model.yaml, nc=len(names), anchors=anchor_count or None)
    else:
        model = build_model(options.cfg or "yolov3.yaml", len(names), anchor_count or None)
    if model.yaml["ch"] != 3:
        raise InputError(f"{options.cfg or options.weights}: training reads RGB images, but `ch` is {model.yaml['ch']}")
    model.names = list(names)
    if not weights:
        return model, None
    transfer = Transfer.between(weights, model)
    if not anchor_count and model.yaml["anchors"] == weights.model.yaml["anchors"]:  # else the user chose others
        transfer.copy_anchors()
    return model, transfer


def initialise(model: Model, transfer: Transfer | None, options: TrainOptions, dataset: Dataset, hyp: Hyp) -> None:
    """Set the anchors, the biases and the weights that training starts from."""
    sizes = dataset.box_sizes(options.imgsz)
    if not options.noautoanchor:
        only_counted = not isinstance(model.yaml["anchors"], list)
        _fit_anchors(model, sizes, hyp, always=only_counted and not (transfer and transfer.already_detects))
    if hyp.data_priors:
        _set_priors(model, sizes, dataset, options.imgsz, hyp.anchor_t)
    for block in model.modules():
        if isinstance(block, Bottleneck) and block.add:  # a deep network that starts near the identity learns sooner
            nn.init.constant_(block.get_parameter("cv2.bn.weight"), hyp.residual_init)
    if transfer:
        transfer.copy_weights()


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
