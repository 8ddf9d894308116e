"""The options of export.py."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...utils.errors import InputError
from .base import DEVICE_TYPES, MAX_IMAGE_SIZE, Options, check_sides, flag, option
from .detect import DEFAULT_CONFIDENCE, DEFAULT_IOU


@dataclass
class ExportOptions(Options):
    """Convert weights to TorchScript, ONNX or OpenVINO. Each export is saved beside them, once it has been checked."""

    weights: str = option("best.pt", "a checkpoint or Darknet weights; best.pt is the newest run's")
    include: list[str] = option(["torchscript"], "the formats to write", choices=("torchscript", "onnx", "openvino"))
    cfg: str | None = option(None, "the .cfg of Darknet weights, when it is not beside them")
    data: str | None = option(
        None,
        "images, labelled or not, to calibrate --int8 and check the export; a dataset also names Darknet's classes",
    )
    imgsz: list[int] | None = option(
        None,
        "the input's side in pixels, or its height and width; without it, the size trained at, or 640",
        low=1,
        high=MAX_IMAGE_SIZE,
    )
    batch_size: int = option(1, "the images in a static input", low=1, high=1024)
    dynamic: bool = option(False, "take any batch size, height and width")
    device: str = option(
        "cpu", "where TorchScript is traced, and so runs, and where exports are checked", accepts=DEVICE_TYPES
    )
    half: bool = option(False, "store the weights in fp16; ONNX and TorchScript also take and compute in it")
    int8: bool = option(False, "OpenVINO: quantize to 8 bits, calibrated on --data")
    calibration_images: int = option(300, "the maximum number of images that --int8 is calibrated on", low=1)
    simplify: bool = option(False, "ONNX: fold constants and drop needless operators")
    opset: int = option(17, "ONNX: the operator set", low=12, high=20)
    nms: bool = option(False, "ONNX and OpenVINO: give final detections, (batch, --max-det, 6), in place of all boxes")
    conf_thres: float = option(DEFAULT_CONFIDENCE, "--nms: the confidence to exceed", low=0, high=1)
    iou_thres: float = option(DEFAULT_IOU, "--nms: the IoU above which the weaker box is dropped", low=0, high=1)
    max_det: int = option(300, "--nms: the maximum number of detections per image", low=1, high=30_000)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.include = list(dict.fromkeys(self.include))
        if not self.include:
            raise InputError("--include needs at least one format")
        check_sides(self.imgsz)
        if self.int8 and "openvino" not in self.include:
            raise InputError("--int8 is for OpenVINO; add --include openvino")
        if self.int8 and self.half and self.include == ["openvino"]:
            raise InputError("--half and --int8 contradict each other; give one")
        if self.nms and "torchscript" in self.include:
            raise InputError("--nms is for --include onnx and openvino, not torchscript")

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> "ExportOptions":
        """Also refuse a setting of a step that is not taken."""
        options = super().from_keywords(keywords)
        has_graph = options.include != ["torchscript"]
        for names, is_used, needed in (
            (("conf_thres", "iou_thres", "max_det"), options.nms, "--nms"),
            (("calibration_images",), options.int8, "--int8"),
            (("opset", "simplify"), has_graph, "--include onnx"),
        ):
            for name in names:
                if not is_used and name in options.given and getattr(options, name) is not False:
                    raise InputError(f"{flag(name)} has no effect without {needed}")
        return options
