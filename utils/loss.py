"""YOLOv3's loss: CIoU for boxes, BCE for objectness everywhere, and BCE for classes at matched cells only."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .loss_inputs import checked_targets, find_attribute, find_head, is_eager_cpu, per_class_weights, raw_logits
from .loss_terms import binary_loss, complete_iou
from .matching import SLOTS, Assignment, assign, merge_labels

DEFAULT_HYP = {
    "box": 0.05,
    "obj": 1.0,
    "cls": 0.5,
    "obj_pw": 1.0,
    "cls_pw": 1.0,
    "anchor_t": 4.0,
    "fl_gamma": 0.0,
    "label_smoothing": 0.0,
}
MAX_DARKNET_EXPONENT = 8.0


class Matches(NamedTuple):
    """The k cells that answer for objects, scale after scale. On a GPU they include unmatched cells of weight 0."""

    batch_size: int
    cells: list[Tensor]  # a scale: indices into its flattened (batch, height, width) grid
    boxes: Tensor  # (k, 4): centre relative to the cell, and size, in cells
    anchors: Tensor  # (k, anchors, 2) in cells
    classes: Tensor  # (k, nc) bool, multi-hot
    weights: Tensor  # (k, anchors): each match's share of its scale's mean


class _SplitLogits(torch.autograd.Function):
    """Take objectness and the matched cells from dense logits, with one dense gradient in place of two and a sum."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
        height, width = logits.shape[2:4]
        index = cells // (height * width), cells // width % height, cells % width
        ctx.save_for_backward(*index)
        ctx.shape = logits.shape
        by_cell = logits.permute(0, 2, 3, 1, 4)
        return by_cell[..., 4].clone(memory_format=torch.contiguous_format).flatten(0, 2), by_cell[index]

    @staticmethod
    def backward(ctx: Any, objectness_grad: Tensor, matched_grad: Tensor) -> tuple[Tensor, None]:
        batch, anchors, height, width, outputs = ctx.shape
        image, row, column = (index[:, None] for index in ctx.saved_tensors)
        rows = ((image * anchors + torch.arange(anchors, device=image.device)) * height + row) * width + column
        grad = objectness_grad.new_zeros(ctx.shape)
        grad[..., 4] = objectness_grad.unflatten(0, (batch, height, width)).permute(0, 3, 1, 2)
        grad.view(-1, outputs).index_add_(0, rows.flatten(), matched_grad.flatten(0, 1))
        return grad, None


class ComputeLoss:
    """`loss, items = ComputeLoss(model)(preds, targets)`.

    `hyp` is a mapping with any of DEFAULT_HYP's keys; without it `model.hyp` is used, and then the defaults.
    `autobalance` slowly reweighs the scales' objectness terms towards equal losses.
    """

    def __init__(self, model: nn.Module, autobalance: bool = False, hyp: Mapping[str, Any] | None = None) -> None:
        head = find_head(model)
        self.anchors: Tensor = torch.as_tensor(head.anchors)
        if self.anchors.ndim != 3 or self.anchors.shape[2] != 2 or not 1 <= len(self.anchors) <= 5:
            raise ValueError(f"anchors must be (1 to 5 scales, anchors, 2), not {tuple(self.anchors.shape)}")
        self.nl, self.na = self.anchors.shape[:2]
        self.nc = int(head.nc)
        self.darknet = getattr(head, "darknet", False)
        stride = getattr(head, "stride", None)
        self.strides = [8.0 * 2**i for i in range(self.nl)] if stride is None else [float(s) for s in stride]

        given = find_attribute(model, "hyp") if hyp is None else hyp
        self.hyp: dict[str, Any] = DEFAULT_HYP | dict(given or {})
        self.cn = self.hyp["label_smoothing"] / 2
        self.cp = 1 - self.cn
        self.autobalance = autobalance
        finest_first = [4.0, 1.0, 0.4] if self.nl == 3 else [4.0, 1.0, 0.25, 0.06, 0.02]
        self.balance = torch.tensor([finest_first[sorted(self.strides).index(s)] for s in self.strides])
        class_weights = per_class_weights(self.hyp["cls_pw"], self.nc, find_attribute(model, "names"))
        self._class_pos_weight = class_weights if (class_weights != 1).any() else None
        self._object_pos_weight = torch.tensor(float(self.hyp["obj_pw"])) if self.hyp["obj_pw"] != 1 else None
        self._grids: dict[Any, Tensor] = {}
        self._follow(self.anchors.device)

    @classmethod
    def from_anchors(
        cls, anchors: Any, strides: Sequence[float], nc: int, hyp: Mapping[str, Any] | None = None
    ) -> "ComputeLoss":
        """Build without a model, from (scales, anchors, 2) anchors in pixels and each scale's stride."""
        anchors, stride = (torch.as_tensor(values, dtype=torch.float32).cpu() for values in (anchors, strides))
        if anchors.ndim != 3 or stride.shape != anchors.shape[:1]:
            shapes = f"{tuple(anchors.shape)} and {tuple(stride.shape)}"
            raise ValueError(f"anchors must be (scales, anchors, 2) in pixels and strides (scales,), not {shapes}")
        head: Any = nn.Module()
        head.anchors, head.stride, head.nc = anchors / stride.view(-1, 1, 1), stride, nc
        return cls(head, hyp=hyp)

    def __call__(self, preds: Any, targets: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the loss times the batch size, (1,), and its detached box, objectness and class terms, (3,).

        `preds` is a list of raw logits, (batch, anchors, height, width, 5 + nc) a scale, or the evaluation tuple that
        holds one. `targets` is (n, 6): image, class, cx, cy, w, h, normalised. Rows of one image with exactly the
        same box are one object with several classes; rows of zero size are padding.
        """
        preds = raw_logits(preds, self.na, self.nc, self.strides)
        matches = self.match([p.shape[2:4] for p in preds], len(preds[0]), targets, preds[0].device)
        parts = [_SplitLogits.apply(p, cells) for p, cells in zip(preds, matches.cells, strict=True)]
        return self.score([part[0] for part in parts], torch.cat([part[1] for part in parts]), matches)

    def match(
        self, grid_shapes: Sequence[Sequence[int]], batch_size: int, targets: Tensor | None, device: torch.device
    ) -> Matches:
        """Match targets to grids of these (height, width). It needs no logits, so it can run before the model."""
        targets, first, classes = merge_labels(checked_targets(targets, batch_size, self.nc, device), self.nc)
        (positions, boxes, votes), grids = self._assign(grid_shapes, targets)
        width, height = grids.long()[:, None, None].unbind(-1)
        cells = (targets[:, 0].long() * height + positions[..., 1]) * width + positions[..., 0]
        votes = votes * first[:, None]
        weights = votes / votes.sum((1, 2, 3), keepdim=True).clamp(min=1)

        count = len(targets)
        if is_eager_cpu(targets):
            used = votes.any(-1)
            kept, counts = used.flatten().nonzero()[:, 0], used.sum((1, 2)).tolist()
        else:
            kept, counts = torch.arange(cells.numel(), device=device), [SLOTS * count] * self.nl
        return Matches(
            batch_size,
            list(cells.flatten()[kept].split(counts)),
            boxes.flatten(0, 2)[kept],
            self.anchors.float()[kept // max(SLOTS * count, 1)],
            classes[kept % max(count, 1)],
            weights.flatten(0, 2)[kept],
        )

    def score(self, objectness: Sequence[Tensor], matched: Tensor, matches: Matches) -> tuple[Tensor, Tensor]:
        """Return `(loss, items)` from (cells, anchors) objectness logits a scale and (k, anchors, 5 + nc) logits."""
        centres, sizes, _, class_logits = matched.float().split([2, 2, 1, self.nc], -1)
        if self.darknet:
            centres, sizes = centres.sigmoid(), sizes.clamp(max=MAX_DARKNET_EXPONENT).exp()
        else:
            centres, sizes = 2 * centres.sigmoid() - 0.5, (2 * sizes.sigmoid()).square()
        ciou = complete_iou(centres, sizes * matches.anchors, matches.boxes[:, None, :2], matches.boxes[:, None, 2:])
        box_loss = ((1 - ciou) * matches.weights).sum()

        gamma = self.hyp["fl_gamma"]
        class_loss = torch.zeros_like(box_loss)
        if self.nc > 1:
            wanted = (matches.classes * (self.cp - self.cn) + self.cn)[:, None].expand_as(class_logits)
            losses = binary_loss(class_logits, wanted, self._class_pos_weight, gamma)
            class_loss = (losses.sum(-1) * matches.weights).sum() / self.nc

        quality = (ciou.detach() * (matches.weights > 0)).split([len(cells) for cells in matches.cells])
        scale_losses = []
        for logits, cells, claimed in zip(objectness, matches.cells, quality, strict=True):
            logits = logits.float()
            wanted = torch.zeros_like(logits).scatter_reduce_(0, cells[:, None].expand_as(claimed), claimed, "amax")
            scale_losses.append(binary_loss(logits, wanted, self._object_pos_weight, gamma).mean())
        by_scale = torch.stack(scale_losses)
        object_loss = (by_scale * self.balance).sum()
        if self.autobalance and torch.is_grad_enabled():
            balance = 0.9999 * self.balance + 0.0001 / by_scale.detach().clamp(min=1e-12)
            balance = balance / balance[self.strides.index(16) if 16 in self.strides else 0]
            self.balance = torch.where(balance.isfinite().all(), balance, self.balance)

        items = torch.stack([box_loss * self.hyp["box"], object_loss * self.hyp["obj"], class_loss * self.hyp["cls"]])
        return items.sum(0, keepdim=True) * matches.batch_size, items.detach()

    def build_targets(
        self, preds: Any, targets: Tensor | None
    ) -> tuple[list[Tensor], list[Tensor], list[tuple[Tensor, Tensor, Tensor, Tensor]], list[Tensor]]:
        """List the matches, one row a label, with one entry a scale in each list. This waits for the device.

        Returns classes (m,), boxes (m, 4) as centre relative to the cell and size, indices (image, anchor, row,
        column), and anchors (m, 2); boxes and anchors are in cells.
        """
        preds = raw_logits(preds, self.na, self.nc, self.strides)
        targets = checked_targets(targets, len(preds[0]), self.nc, preds[0].device)
        assignment, _ = self._assign([p.shape[2:4] for p in preds], targets)
        classes, boxes, indices, anchors = [], [], [], []
        for cells, relative, votes, scale_anchors in zip(*assignment, self.anchors, strict=True):
            votes = votes.transpose(1, 2)
            slot, anchor, row = votes.nonzero().repeat_interleave(votes[votes > 0], 0).unbind(1)
            image, class_index = targets[row, :2].long().unbind(1)
            classes.append(class_index)
            boxes.append(relative[slot, row])
            indices.append((image, anchor, cells[slot, row, 1], cells[slot, row, 0]))
            anchors.append(scale_anchors[anchor])
        return classes, boxes, indices, anchors

    def state_dict(self) -> dict[str, Tensor]:
        """Return what `autobalance` has learnt."""
        return {"balance": self.balance}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self.balance = state["balance"].to(self.balance.device)

    def _assign(self, grid_shapes: Sequence[Sequence[int]], targets: Tensor) -> tuple[Assignment, Tensor]:
        """Return the assignment, and the grids as (scales, 2) widths and heights on the targets' device."""
        self._follow(targets.device)
        sizes = tuple((width, height) for height, width in grid_shapes)
        if torch.compiler.is_compiling():
            grids = torch.tensor(sizes, dtype=torch.float32, device=targets.device)
        else:
            if sizes not in self._grids:
                self._grids[sizes] = torch.tensor(sizes, dtype=torch.float32).to(targets.device, non_blocking=True)
            grids = self._grids[sizes]
        return assign(targets[:, 2:], self.anchors.float(), grids, self.hyp["anchor_t"], not self.darknet), grids

    def _follow(self, device: torch.device) -> None:
        """Move the constants to the inputs' device, once."""
        if self.balance.device == self.anchors.device == device:
            return
        self._grids = {}
        with torch.inference_mode(False):  # or a first call during validation would make them useless for training
            for name in ("anchors", "balance", "_class_pos_weight", "_object_pos_weight"):
                if (constant := getattr(self, name)) is not None:
                    setattr(self, name, constant.to(device))
