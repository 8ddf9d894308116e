"""From the plain outputs of a head's convolutions to boxes: inside an export, or after a raw one has run."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ...models.head import Detect
from ...utils.columns import Decoded
from ..options.base import MAX_IMAGE_SIZE

BOX_ENCODINGS = ("yolov5", "darknet")


def describe_head(head: Detect) -> dict[str, Any]:
    """Return, as plain data for the metadata, all that another program needs to decode a head's outputs."""
    return {
        "strides": [int(stride) for stride in head.strides],
        "anchors": head.anchors_in_pixels().tolist(),
        "box_encoding": "darknet" if head.darknet else "yolov5",
        "scale_x_y": list(head.scale_x_y),
    }


def head_from(description: Mapping[str, Any], class_count: int) -> Detect:
    """Return a head that decodes as `describe_head` said. Its convolutions have no weights."""
    try:
        if description["box_encoding"] not in BOX_ENCODINGS:
            raise ValueError(f"its boxes are encoded as {description['box_encoding']!r}; upgrade yolov3 to run it")
        anchors = torch.tensor(description["anchors"]).flatten(1).tolist()
        strides = description["strides"]
        darknet = description["box_encoding"] == "darknet"
        with torch.device("meta"):
            return Detect(class_count, anchors, [1] * len(strides), strides, darknet, description["scale_x_y"])
    except (KeyError, TypeError, IndexError, RuntimeError) as error:
        raise ValueError(f"its metadata is damaged: {error}") from error


class Decoder(nn.Module):
    """Decodes one (batch, anchors * (5 + nc), rows, columns) map per scale, exactly as the head itself does.

    It is written for converters. No tensor has more than four axes, and none is created while it runs, because a trace
    would record that tensor's device. With a fixed (width, height) as `size`, it also does no arithmetic on shapes.
    """

    anchors: Tensor
    positions: Tensor

    def __init__(self, head: Detect, size: tuple[int, int] | None = None) -> None:
        super().__init__()
        self.decode = head.decode
        self.strides = head.strides
        self.anchor_count = head.na
        self.column_count = head.no
        self.register_buffer("anchors", head.anchors.float())
        self.register_buffer("positions", torch.arange(MAX_IMAGE_SIZE // min(head.strides)))
        self.fixed_cells = None
        if size:
            width, height = size
            self.fixed_cells = [self._cells(int(height / stride), int(width / stride)) for stride in head.strides]

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        """Return fp32 `Decoded` rows, (batch, boxes, 5 + nc)."""
        decoded = []
        for scale, outputs in enumerate(maps):
            cells = self.fixed_cells[scale] if self.fixed_cells else self._cells(*outputs.shape[2:])
            cell_count = cells.shape[0]
            logits = outputs.reshape(-1, self.anchor_count, self.column_count, cell_count).transpose(2, 3)
            rows = self.decode(logits, cells, self.anchors[scale, :, None], scale)
            decoded.append(rows.reshape(-1, self.anchor_count * cell_count, self.column_count))
        return torch.cat(decoded, 1)

    def candidates(
        self, maps: Sequence[Tensor], min_objectness: float, to_logits: Callable[[Tensor, int], Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Return the image indices (n,) and rows (n, 5 + nc) of the boxes above an objectness, and decode no others.

        `to_logits` takes values of a map and that map's index. It is given only the values that are needed.
        """
        image_indices, rows = [], []
        for scale, (outputs, anchors) in enumerate(zip(maps, self.anchors, strict=True)):
            values = outputs.unflatten(1, (self.anchor_count, self.column_count))
            objectness = to_logits(values[:, :, Decoded.OBJECTNESS], scale).float().sigmoid()
            is_kept = ~(objectness <= min_objectness)  # NaN is kept, to be reported
            image, anchor, y, x = is_kept.nonzero(as_tuple=True)
            image_indices.append(image)
            logits = to_logits(values[image, anchor, :, y, x], scale)
            rows.append(self.decode(logits, torch.stack([x, y], 1), anchors[anchor], scale))
        return torch.cat(image_indices), torch.cat(rows)

    def _cells(self, rows: int, columns: int) -> Tensor:
        """Return the x and y of each cell, (rows * columns, 2)."""
        x = self.positions[:columns].view(1, -1, 1).expand(rows, columns, 1)
        y = self.positions[:rows].view(-1, 1, 1).expand(rows, columns, 1)
        return torch.cat([x, y], 2).reshape(-1, 2)
