# Written by `make stubs` from export.py and engine/options/export.py. Do not edit.

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import torch

from yolov3.engine.detection.predictor import Predictor

def run(
    *,
    weights: str | Path | torch.nn.Module | Predictor = "best.pt",
    include: Literal["darknet", "ncnn", "onnx", "openvino", "tflite", "torchscript"]
    | Sequence[Literal["darknet", "ncnn", "onnx", "openvino", "tflite", "torchscript"]] = ["torchscript"],
    cfg: str | Path | None = None,
    data: str | Path | None = None,
    imgsz: int | Sequence[int] | None = None,
    stretch: bool | None = None,
    batch_size: int = 1,
    dynamic: bool = False,
    device: str | int | torch.device = "cpu",
    half: bool = False,
    int8: bool = False,
    calibration_images: int = 300,
    simplify: bool = False,
    opset: int = 17,
    nms: bool = False,
    raw: bool = False,
    conf_thres: float | str | Path = 0.25,
    iou_thres: float = 0.45,
    max_det: int = 300,
    img: int | Sequence[int] | None = None,
    img_size: int | Sequence[int] | None = None,
    batch: int = 1,
    conf: float | str | Path = 0.25,
    iou: float = 0.45,
) -> list[Path]:
    """Convert weights for deployment. The options are named as the flags of export.py.

    Args:
        weights: a checkpoint or Darknet weights; best.pt is the newest run's.
        include: the formats to write.
        cfg: the .cfg of Darknet weights, when it is not beside them.
        data: images, labelled or not, to calibrate `int8` and check the export; a dataset also names Darknet's
            classes.
        imgsz: the input's side in pixels, or its height and width; without it, the size trained at, or 640. Also
            called img or img_size.
        stretch: stretch images to fill the input, and do not letterbox them; without it, as the model expects.
        batch_size: the number of images in a static input. Also called batch.
        dynamic: take any batch size, height and width.
        device: where the exports are run to check them.
        half: store the weights in fp16; ONNX and TorchScript also take and compute in it.
        int8: quantize to 8 bits, calibrated on `data`.
        calibration_images: the maximum number of images that `int8` is calibrated on.
        simplify: ONNX: fold constants and drop needless operators.
        opset: ONNX: the operator set.
        nms: ONNX and OpenVINO: give final detections, (batch, `max_det`, 6), in place of all boxes.
        raw: give the plain outputs of the head's convolutions, which NPU toolchains want.
        conf_thres: `nms`: the confidence to exceed, or auto for those in best.pt. Most exports can hold val.py's
            thresholds.json. Also called conf.
        iou_thres: `nms`: the IoU above which the weaker box is dropped. Also called iou.
        max_det: `nms`: the maximum number of detections per image.

    Returns:
        The path of each export, in the order of `include`.

    Raises:
        InputError: An option or a file is wrong, or an export does not agree with its source.

    Example:
        >>> from yolov3 import export
        >>> (path,) = export.run(weights="best.pt", include="onnx")
    """

def main(argv: Sequence[str] | None = None) -> None: ...
