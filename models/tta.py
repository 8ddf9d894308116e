"""Test-time augmentation: a network sees shrunken and mirrored views of its input, and their boxes are pooled."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional

SHRUNKEN_VIEWS = ((5 / 6, True), (2 / 3, False))  # scale, mirrored
GREY = 114 / 255


@dataclass(frozen=True)
class View:
    """Input images after a change of scale and perhaps a flip."""

    images: Tensor
    scale: tuple[float, float] = (1.0, 1.0)  # x, y
    mirror_width: int | None = None  # the input's width, if the view is mirrored

    def restore(self, rows: Tensor) -> Tensor:
        """Map decoded rows (..., 5 + nc), which start with cx, cy, w, h, from this view back onto the input.

        Objectness shrinks with the view, so that where views agree, the box seen in most detail survives NMS.
        """
        rows = rows.clone()
        rows[..., :4] /= rows.new_tensor(self.scale * 2)
        rows[..., 4] *= self.scale[0]
        if self.mirror_width is not None:
            rows[..., 0] = self.mirror_width - rows[..., 0]
        return rows


def augmented_views(images: Tensor, stride: int, keep_size: bool = False) -> Iterator[View]:
    """Yield the views of (batch, channels, height, width) images in 0..1, the unchanged one first.

    Each is padded to a multiple of `stride` or, with `keep_size`, to the input's own size.
    """
    yield View(images)
    height, width = images.shape[2:]
    for scale, mirrored in SHRUNKEN_VIEWS:
        rows, columns = round(height * scale), round(width * scale)
        view = functional.interpolate(images.flip(3) if mirrored else images, (rows, columns), mode="bilinear")
        canvas = (height, width) if keep_size else [math.ceil(side / stride) * stride for side in (rows, columns)]
        view = functional.pad(view, (0, canvas[1] - columns, 0, canvas[0] - rows), value=GREY)
        yield View(view, (columns / width, rows / height), width if mirrored else None)
