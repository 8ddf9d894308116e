"""Fine-tuning: what of a pretrained network fits a new one, and copying it over."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ...models.yolo import Model
from ...utils.console import log
from ...utils.errors import InputError
from ..classes import class_positions
from ..weights.checkpoint import Weights


@dataclass(frozen=True)
class Transfer:
    source: Model
    model: Model
    body: dict[str, Tensor]  # the source's tensors that have a place of the same name and shape
    scales: dict[int, int]  # a scale of the model's head, and the source's scale that fits it
    classes: dict[int, int]  # likewise for classes

    @classmethod
    def between(cls, weights: Weights, model: Model) -> "Transfer":
        source = weights.model
        theirs, ours = source.model[:-1].state_dict(), model.model[:-1].state_dict()
        body = {key: value for key, value in theirs.items() if key in ours and value.shape == ours[key].shape}
        if not any(value.ndim == 4 for value in body.values()):
            raise InputError("none of the layers in --weights fits --cfg's model. Drop --cfg to use the file's own")

        head, old = model.head, source.head
        scales = {}
        if not weights.backbone_only and (head.na, head.darknet) == (old.na, old.darknet):
            theirs_by_input = {(old.strides[scale], old.m[scale].in_channels): scale for scale in range(old.nl)}
            inputs = [(head.strides[scale], head.m[scale].in_channels) for scale in range(head.nl)]
            scales = {scale: theirs_by_input[key] for scale, key in enumerate(inputs) if key in theirs_by_input}
        positions = class_positions(model.names, source.names) if scales else []
        return cls(source, model, body, scales, {new: old for new, old in enumerate(positions) if old >= 0})

    @property
    def already_detects(self) -> bool:
        """Whether the model will find most of its classes before any training."""
        model, source = self.model, self.source
        whole = len(self.body) == len(model.model[:-1].state_dict()) and len(self.scales) == model.head.nl
        same_anchors = whole and torch.equal(model.head.anchors, source.head.anchors[list(self.scales.values())])
        return same_anchors and len(self.classes) > model.nc / 2

    def copy_anchors(self) -> None:
        """A head's box rows mean what they learnt only with its own anchors, which may have been refitted."""
        for new, old in self.scales.items():
            self.model.head.anchors[new] = self.source.head.anchors[old]

    @torch.no_grad()
    def copy_weights(self) -> None:
        model, head, old_head = self.model, self.model.head, self.source.head
        model.model[:-1].load_state_dict(self.body, strict=False)
        classes = self.classes if self.source.nc > 1 else {}  # a lone class's row was never trained
        rows = {row: row for row in range(5)} | {5 + new: 5 + old for new, old in classes.items()}
        for new, old in self.scales.items():
            for ours, theirs in zip(head.m[new].parameters(), old_head.m[old].parameters(), strict=True):
                ours.view(head.na, head.no, -1)[:, [*rows]] = theirs.view(head.na, old_head.no, -1)[:, [*rows.values()]]
        log.info(
            f"From the weights: {len(self.body)} of {len(model.model[:-1].state_dict())} body tensors, "
            f"{len(self.scales)} of {head.nl} scales of the head, and {len(self.classes)} of {model.nc} classes by name"
        )
