"""Checking the model's anchors against the dataset's boxes, and fitting new ones if too many go unmatched."""

import numpy as np
import torch

from ....data.hyp import Hyp
from ....models.yolo import Model
from ....utils.anchors import anchor_recall, fit_anchors
from ....utils.console import log


def anchors_in_pixels(model: Model) -> np.ndarray:
    """Return the model's anchors, (scales, anchors, 2): width and height in pixels."""
    return (model.head.anchors * model.stride.view(-1, 1, 1)).numpy()


def refit_anchors(model: Model, sizes: np.ndarray, hyp: Hyp, placeholders: bool) -> None:
    """Fit the anchors to (n, 2) box sizes in pixels, if they match too few of them or are only `placeholders`."""
    current = anchors_in_pixels(model).reshape(-1, 2)
    recall = anchor_recall(sizes, current, hyp.anchor_t)
    if recall >= hyp.anchor_recall and not placeholders:
        return

    fitted = fit_anchors(sizes, len(current))
    fitted_recall = anchor_recall(sizes, fitted, hyp.anchor_t)
    good_enough = placeholders and fitted_recall >= hyp.anchor_recall
    if fitted_recall < recall and not good_enough:
        log.info(f"Anchors kept: they match {recall:.1%} of the objects, and refitted ones no more")
        return
    _set_anchors(model, fitted)
    listed = " ".join(f"{width:.0f}x{height:.0f}" for width, height in fitted)
    log.info(f"Anchors refitted to match {fitted_recall:.1%} of the objects (before, {recall:.1%}): {listed}")


def _set_anchors(model: Model, smallest_first: np.ndarray) -> None:
    """Give the smallest of these (scales * anchors, 2) anchors in pixels to the finest scale."""
    head = model.head
    finest_first = torch.from_numpy(smallest_first).view_as(head.anchors)
    rank_of_scale = model.stride.argsort().argsort()
    head.anchors.copy_(finest_first[rank_of_scale] / model.stride.view(-1, 1, 1))
