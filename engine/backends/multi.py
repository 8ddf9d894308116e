"""One interface to weights of every format, alone or as an ensemble."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ...data.layout.class_names import numbered_names
from ...models.tta import View, augmented_views
from ...utils.console import log
from ...utils.errors import InputError
from ..devices import select_device, select_dtype
from ..weights.checkpoint import Weights
from ..weights.formats import export_format
from ..weights.locate import WeightsSource, check_cfg_is_used, is_darknet, locate_sources, names_in, read_for_inference
from .base import Network
from .pytorch import TorchNetwork


class DetectMultiBackend(nn.Module):
    """Runs checkpoints, Darknet weights and exports. Several `weights` form an ensemble, whose boxes are pooled.

    It computes in fp32 unless `fp16` or `amp` ("auto", "bf16", "fp16") says otherwise. `cfg` is the network of Darknet
    weights, and `data` a dataset that names the classes of weights that do not.
    """

    def __init__(
        self,
        weights: WeightsSource | Sequence[WeightsSource] = "yolov3.pt",
        device: torch.device | str | int | None = torch.device("cpu"),  # noqa: B008
        dnn: bool = False,
        data: str | Path | None = None,
        fp16: bool = False,
        fuse: bool = True,
        *,
        amp: str = "off",
        cfg: str | None = None,
    ) -> None:
        super().__init__()
        if dnn:
            raise InputError("dnn=True is not carried over from ultralytics/yolov3; ONNX files run in ONNX Runtime")
        if fp16 and amp == "bf16":
            raise InputError("--half and --amp bf16 contradict each other; give one")
        sources = locate_sources(weights)
        self.path = next((source for source in sources if isinstance(source, Path)), None)
        self.device = select_device(device)
        check_cfg_is_used(cfg, sources)
        members = [_open(source, self.device, "fp16" if fp16 else amp, fuse, cfg, data) for source in sources]
        self.members: Any = nn.ModuleList(members)
        unnamed = [member for member in members if not member.metadata.names]
        for member in unnamed:
            _name_classes(member, sources[members.index(member)], data)
        self.needs_names = bool(unnamed) or any(isinstance(source, Path) and is_darknet(source) for source in sources)
        _check_agreement(members)

        first = members[0].metadata
        self.names = dict(enumerate(first.names))
        self.stride = max(member.metadata.stride for member in members)
        self.channels = 3 if self.model is None else self.model.yaml["ch"]
        self.dtype = members[0].dtype
        self.fp16 = self.dtype == torch.float16
        self.pt = all(isinstance(member, TorchNetwork) for member in members)
        self.imgsz, self.run = first.imgsz, first.run
        self.multi_label = any(member.metadata.multi_label for member in members)
        self.thresholds = first.thresholds if len(members) == 1 else None
        self.input_size = next(filter(None, (member.metadata.input_size for member in members)), None)
        self._warned_of_iou = False

    @property
    def model(self) -> Any:
        """The PyTorch network as it was prepared for inference; of an ensemble, the first. None for an export."""
        return getattr(self.members[0], "model", None)

    @torch.no_grad()
    def forward(self, im: Tensor, augment: bool = False, visualize: bool = False) -> Any:
        """Return fp32 (batch, boxes, 5 + nc) for (batch, 3, height, width) RGB images in 0..1.

        As in ultralytics/yolov3, PyTorch models give the list `[decoded, raw logits or None]`. An export with NMS
        gives its detections, (batch, n, 6).
        """
        if visualize:
            raise InputError("visualize=True is not carried over; feature_maps(images) returns each layer's output")
        self._check_input(im, channels_last=False)
        if (augment or len(self.members) > 1) and any(member.metadata.nms_conf is not None for member in self.members):
            raise InputError("the output of an export with NMS cannot be pooled here; use `candidates`")
        outputs = [(view, member(view.images)) for member in self.members for view in self._views(member, im, augment)]
        if len(outputs) == 1:
            _, (decoded, raw) = outputs[0]
        else:
            decoded, raw = torch.cat([view.restore(rows) for view, (rows, _) in outputs], 1), None
        return [decoded, raw] if self.pt else decoded

    @torch.no_grad()
    def candidates(self, images: Tensor, min_objectness: float, augment: bool = False) -> tuple[Tensor, Tensor]:
        """Return the image indices (n,) and fp32 rows (n, 5 + nc) of the boxes above an objectness, for `Suppression`.

        `images` is (batch, height, width, 3) uint8 RGB. A row is cx, cy, w, h in pixels, objectness, class scores.
        """
        self._check_input(images, channels_last=True)
        indices, rows = [], []
        for member in self.members:
            for view in self._views(member, member.prepare(images), augment):
                index, found = member.candidates(view.images, min_objectness)
                if augment:
                    found = view.restore(found)
                    kept = found[:, 4] > min_objectness
                    index, found = index[kept], found[kept]
                indices.append(index)
                rows.append(found)
        return (indices[0], rows[0]) if len(rows) == 1 else (torch.cat(indices), torch.cat(rows))

    @torch.no_grad()
    def feature_maps(self, images: Tensor) -> dict[str, Tensor]:
        """Return each layer's fp32 (channels, height, width) for the first of (batch, height, width, 3) uint8."""
        first = self.members[0]
        if not isinstance(first, TorchNetwork):
            raise InputError(f"{self.path}: an export does not show its layers; --visualize needs its source weights")
        maps: dict[str, Tensor] = {}

        def keep(layer: nn.Module, _: object, output: Tensor) -> None:
            maps[f"stage{len(maps)}_{type(layer).__name__}"] = output[0].to("cpu", torch.float32, copy=True)

        hooks = [layer.register_forward_hook(keep) for layer in list(first.model.model)[:-1]]
        try:
            first.model.features(first.prepare(images[:1]))
        finally:
            for hook in hooks:
                hook.remove()
        return maps

    def warmup(self, imgsz: Sequence[int] = (1, 3, 640, 640)) -> None:
        """Run once on a blank input of this shape, so that an accelerator's start-up is not timed. A CPU has none."""
        if self.device.type != "cpu":
            size = self.input_size[::-1] if self.input_size else imgsz[2:]
            self(torch.zeros(*imgsz[:2], *size, device=self.device))

    def check_iou(self, iou: float) -> None:
        """Warn, once, if an export's own NMS has already dropped boxes that this threshold would keep."""
        built_in = min(iou if member.metadata.nms_iou is None else member.metadata.nms_iou for member in self.members)
        if built_in < iou and not self._warned_of_iou:
            self._warned_of_iou = True
            log.warning(
                f"the export has NMS built in at an IoU of {built_in:g}, so {iou:g} has no effect. Export again"
            )

    def _views(self, member: Network, images: Tensor, augment: bool) -> Iterator[View]:
        if not augment:
            return iter([View(images)])
        return augmented_views(images, member.metadata.stride, keep_size=member.metadata.input_size is not None)

    def _check_input(self, images: Tensor, channels_last: bool) -> None:
        layout = "(batch, height, width, 3)" if channels_last else "(batch, 3, height, width)"
        if not isinstance(images, Tensor):
            raise InputError(
                f"images are a {layout} tensor, not {type(images).__name__}. For arrays and files, use `load`"
            )
        if images.ndim != 4:
            raise InputError(f"images are a {layout} tensor, not one of {images.ndim} dimensions")
        channels, height, width = (images.movedim(-1, 1) if channels_last else images).shape[1:]
        if channels != self.channels:
            raise InputError(f"the network takes images with {self.channels} channels, not {channels}")
        if self.input_size not in (None, (width, height)):
            raise InputError(
                f"{self.path} takes images of width and height {self.input_size}, not {(width, height)}. "
                "Export with another --imgsz, or with --dynamic"
            )
        if height % self.stride or width % self.stride:
            raise InputError(f"images are {layout} with sides in multiples of {self.stride}, not {height} x {width}")


def _open(
    source: Path | Weights, device: torch.device, amp: str, fuse: bool, cfg: str | None, data: str | Path | None
) -> Network:
    if isinstance(source, Path) and export_format(source):
        from .runtimes import open_export

        return open_export(source, device, amp)
    dtype = select_dtype(amp, device)
    if isinstance(source, Weights):
        return TorchNetwork(source, device, dtype, copy=True, fuse=fuse)
    return TorchNetwork(read_for_inference(source, cfg, data), device, dtype, copy=False, fuse=fuse)


def _name_classes(export: Any, path: object, data: str | Path | None) -> None:
    names = names_in(data) if data else numbered_names(export.class_count)
    if len(names) != export.class_count:
        raise InputError(f"{path} has {export.class_count} unnamed classes, but {data} names {len(names)}")
    export.metadata.names = names


def _check_agreement(members: Sequence[Network]) -> None:
    """Pooling boxes makes sense only if each class index means the same to every member."""
    names = members[0].metadata.names
    for number, member in enumerate(members[1:], 2):
        others = member.metadata.names
        if len(others) != len(names):
            raise InputError(f"an ensemble shares its classes, but model 1 has {len(names)} and {number} {len(others)}")
        differing = [(ours, theirs) for ours, theirs in zip(names, others, strict=True) if ours != theirs]
        if differing:
            example = f"model 1 has {differing[0][0]!r} where model {number} has {differing[0][1]!r}"
            if len(differing) == len(names) or any(theirs in names for _, theirs in differing):
                raise InputError(f"an ensemble shares its classes and their order, but {example}")
            log.warning(f"{example}; taking them for one class ({len(differing)} names differ)")
    if len({member.metadata.input_size for member in members} - {None}) > 1:
        raise InputError("the exports of an ensemble need the same input size")
