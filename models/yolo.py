"""The detector: layers from model YAML, ending in a Detect head."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor, nn

from .blocks import Concat, Conv
from .builder import build_layers
from .darknet.blocks import Shortcut
from .head import Detect
from .spec import read_spec
from .tta import augmented_views

__all__ = ["Detect", "DetectionModel", "Model"]


class Model(nn.Module):
    """A YOLOv3 network.

    `cfg` is a model YAML, a bundled name such as "yolov3-tiny.yaml", or the same as a mapping. `nc` and `anchors`
    (lists in pixels, or a count a scale) replace the file's.
    """

    def __init__(
        self,
        cfg: str | Path | Mapping[str, Any] = "yolov3.yaml",
        ch: int = 3,
        nc: int | None = None,
        anchors: Any = None,
    ) -> None:
        super().__init__()
        self.yaml = read_spec(cfg)
        self.yaml["ch"] = self.yaml.get("ch", ch)
        self.yaml |= {key: value for key, value in (("nc", nc), ("anchors", anchors)) if value is not None}
        self.model, self.sources = build_layers(self.yaml, self.yaml["ch"])
        self._last_reader = {source: index for index, sources in enumerate(self.sources) for source in sources}
        self.nc = self.head.nc
        self.stride = self.head.stride
        self.names = [str(index) for index in range(self.nc)]

    @property
    def head(self) -> Detect:
        return cast(Detect, self.model[-1])

    def forward(self, images: Tensor, augment: bool = False, *, cells: Sequence[Tensor] | None = None) -> Any:
        """Run (batch, channels, height, width) RGB images in 0..1, whose sides are multiples of the largest stride.

        Returns what `Detect.forward` does or, given the matched `cells`, what `Detect.at_cells` does. With
        `augment`, in evaluation, returns `(decoded, None)` with the boxes of three scaled and mirrored views.
        """
        if augment:
            if self.training:
                raise ValueError("augment is test-time augmentation; call model.eval() first")
            views = augmented_views(images, int(self.stride.max()))
            return torch.cat([view.restore(self(view.images)[0]) for view in views], 1), None
        features = self.features(images)
        return self.head(features) if cells is None else self.head.at_cells(features, cells)

    def features(self, images: Tensor) -> list[Tensor]:
        """Return the head's inputs, one map a scale."""
        kept = {-1: images}
        for index, (layer, sources) in enumerate(zip(self.model, self.sources[:-1], strict=False)):
            inputs = [kept[source] for source in sources]
            kept = {source: x for source, x in kept.items() if self._last_reader.get(source, -1) > index}
            kept[index] = layer(inputs if isinstance(layer, Concat | Shortcut) else inputs[0])
        return [kept[source] for source in self.sources[-1]]

    def grid_shapes(self, height: int, width: int) -> list[tuple[int, int]]:
        """Return each scale's (height, width) in cells for an input of this size."""
        return [(int(height / stride), int(width / stride)) for stride in self.head.strides]

    def fuse(self) -> "Model":
        """Switch to evaluation and fold each BatchNorm into its convolution. The model can no longer be trained."""
        for unit in list(self.eval().modules()):
            if isinstance(unit, Conv):
                unit.fuse()
        return self


DetectionModel = Model
