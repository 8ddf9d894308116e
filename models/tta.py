"""Test-time augmentation: a network sees shrunken and mirrored views of its input, and their boxes are pooled."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional

from .head import BOX, CENTRE_X, OBJECTNESS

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
        scale_x, scale_y = self.scale
        rows = rows.clone()
        rows[..., BOX] /= rows.new_tensor([scale_x, scale_y, scale_x, scale_y])
        rows[..., OBJECTNESS] *= scale_x
        if self.mirror_width is not None:
            rows[..., CENTRE_X] = self.mirror_width - rows[..., CENTRE_X]
        return rows


def augmented_views(images: Tensor, stride: int, keep_size: bool = False, mirror: bool = True) -> Iterator[View]:
    """Yield the views of (batch, channels, height, width) images in 0..1, the unchanged one first.

    Each is padded to a multiple of `stride` or, with `keep_size`, to the input's own size. `mirror=False` is for
    models whose classes change in a mirror.
    """
    yield View(images)
    height, width = images.shape[2:]
    for scale, mirrored in SHRUNKEN_VIEWS:
        source = images
        mirror_width = None
        if mirrored and mirror:
            source = images.flip(3)
            mirror_width = width

        view_height = round(height * scale)
        view_width = round(width * scale)
        view = functional.interpolate(source, (view_height, view_width), mode="bilinear")

        if keep_size:
            bottom = height - view_height
            right = width - view_width
        else:
            bottom = math.ceil(view_height / stride) * stride - view_height
            right = math.ceil(view_width / stride) * stride - view_width
        view = functional.pad(view, (0, right, 0, bottom), value=GREY)
        yield View(view, (view_width / width, view_height / height), mirror_width)
