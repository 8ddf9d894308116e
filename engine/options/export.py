"""The options of export.py."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...utils.errors import InputError
from .base import DEVICE_TYPES, MAX_IMAGE_SIZE, STRETCH_HELP, WEIGHTS_TYPES, Options, check_sides, flag, option
from .detect import DEFAULT_CONFIDENCE, DEFAULT_IOU, check_confidence
from .formats import FORMAT_NAMES

STEP_OF_SETTING = {"conf_thres": "nms", "iou_thres": "nms", "max_det": "nms", "calibration_images": "int8"}


@dataclass
class ExportOptions(Options):
    """Convert weights for deployment. Each export is checked against the weights, and then saved beside them."""

    weights: str = option(
        "best.pt", "a checkpoint or Darknet weights; best.pt is the newest run's", accepts=WEIGHTS_TYPES
    )
    include: list[str] = option(["torchscript"], "the formats to write", choices=FORMAT_NAMES)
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
    stretch: bool | None = option(None, STRETCH_HELP)
    batch_size: int = option(1, "the number of images in a static input", low=1, high=1024)
    dynamic: bool = option(False, "take any batch size, height and width")
    device: str = option("cpu", "where the exports are run to check them", accepts=DEVICE_TYPES)
    half: bool = option(False, "store the weights in fp16; ONNX and TorchScript also take and compute in it")
    int8: bool = option(False, "quantize to 8 bits, calibrated on --data")
    calibration_images: int = option(300, "the maximum number of images that --int8 is calibrated on", low=1)
    simplify: bool = option(False, "ONNX: fold constants and drop needless operators")
    opset: int = option(17, "ONNX: the operator set", low=12, high=20)
    nms: bool = option(False, "ONNX and OpenVINO: give final detections, (batch, --max-det, 6), in place of all boxes")
    raw: bool = option(False, "give the plain outputs of the head's convolutions, which NPU toolchains want")
    conf_thres: float | str = option(
        DEFAULT_CONFIDENCE,
        "--nms: the confidence to exceed, or auto for those in best.pt. Most exports can hold val.py's thresholds.json",
        low=0,
        high=1,
    )
    iou_thres: float = option(DEFAULT_IOU, "--nms: the IoU above which the weaker box is dropped", low=0, high=1)
    max_det: int = option(300, "--nms: the maximum number of detections per image", low=1, high=30_000)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.include = list(dict.fromkeys(self.include))
        if not self.include:
            raise InputError("--include needs at least one format")
        check_confidence(self.conf_thres)
        check_sides(self.imgsz)
        if self.raw and self.nms:
            raise InputError("--raw leaves out the decoding that --nms needs; give one")

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> "ExportOptions":
        """Also refuse a setting of a step that is not taken. The exporter checks what each format can do."""
        options = super().from_keywords(keywords)
        for setting, step in STEP_OF_SETTING.items():
            if setting == "conf_thres" and isinstance(options.conf_thres, str):
                continue  # thresholds per class go into the metadata
            if setting in options.given and not getattr(options, step):
                raise InputError(f"{flag(setting)} has no effect without {flag(step)}")
        return options
