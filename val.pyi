# Written by `make stubs` from val.py and engine/options/val.py. Do not edit.

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import torch

from yolov3.engine.detection.predictor import Predictor
from yolov3.utils.metrics.scores import Metrics

def run(
    *,
    device: str | int | torch.device = "",
    amp: Literal["auto", "bf16", "fp16", "off"] = "auto",
    plain_layers: bool = False,
    name: str | Path = "exp",
    exist_ok: bool = False,
    weights: str | Path | torch.nn.Module | Predictor | Sequence[str | Path | torch.nn.Module | Predictor] = [
        "best.pt"
    ],
    compare: str
    | Path
    | torch.nn.Module
    | Predictor
    | Sequence[str | Path | torch.nn.Module | Predictor]
    | None = None,
    data: str | Path | Sequence[str | Path] | None = None,
    cfg: str | Path | None = None,
    imgsz: int | None = None,
    stretch: bool | None = None,
    task: Literal["val", "train", "test", "speed"] = "val",
    batch_size: int = 32,
    conf_thres: float | str | Path = 0.001,
    iou_thres: float | None = None,
    agnostic_nms: bool = False,
    min_precision: float | None = None,
    min_recall: float | None = None,
    max_det: int | None = None,
    workers: int | None = None,
    single_cls: bool = False,
    tile: bool | None = None,
    augment: bool = False,
    half: bool = False,
    skip_bad: bool = False,
    verbose: bool = False,
    save_txt: bool = False,
    save_conf: bool = False,
    save_json: bool = False,
    report: bool = False,
    noplots: bool = False,
    project: str | Path = "runs/val",
    img: int | None = None,
    img_size: int | None = None,
    batch: int = 32,
    conf: float | str | Path = 0.001,
    iou: float | None = None,
) -> Metrics:
    """Score a detector on a dataset. The options are named as the flags of val.py.

    Args:
        device: cpu, mps, or a CUDA index such as 0; without it, CUDA is used when present.
        amp: the precision; auto is bf16 where the device has it natively, fp16 on older CUDA cards, and otherwise
            off.
        plain_layers: use torch's own layers: no faster CPU ones, and no folded BatchNorm.
        name: the run's folder inside `project`; a number is added when it exists.
        exist_ok: write into the run's folder even when it exists.
        weights: a checkpoint or an export; several form an ensemble.
        compare: other weights to score on the same images, to tell a real difference from noise.
        data: one or more dataset YAMLs, Darknet .data files, COCO JSONs or folders; without it, the checkpoint's
            own.
        cfg: the .cfg of Darknet weights, unless it lies beside them.
        imgsz: the longest side; without it, the training size. Also called img or img_size.
        stretch: stretch images to fill the input, and do not letterbox them; without it, as the model expects.
        task: the split to score; speed times val at detect's thresholds.
        batch_size: the maximum number of images per batch. Also called batch.
        conf_thres: the confidence to exceed. A higher one, auto or a thresholds.json scores what detect reports
            with it. Also called conf.
        iou_thres: boxes that overlap more than this are suppressed; without it, 0.6, or 0.45 when scoring what
            detect reports. Also called iou.
        agnostic_nms: let boxes of different classes suppress each other, as in detect.
        min_precision: find each class's threshold for this precision.
        min_recall: find each class's threshold for this recall.
        max_det: the maximum number of detections per image; without it, 300, or more for crowded images.
        workers: threads that read images; without it, as many as the cores allow.
        single_cls: treat every object and detection as one class.
        tile: also look at large images in full-resolution tiles of `imgsz`; without it, as the model was trained.
        augment: test-time scaling and flipping.
        half: the same as `amp` fp16.
        skip_bad: leave out images whose files or labels are broken.
        verbose: list each class even when there are 50 or more.
        save_txt: write each image's detections to labels/.
        save_conf: add confidences to `save_txt`'s rows.
        save_json: write the detections as COCO results.
        report: explain the errors in report.html, errors.csv and suspects.csv.
        noplots: draw no plots.
        project: the folder that holds the runs.

    Returns:
        The scores: `ap`, `ap50`, `precision` and `recall`, and the same per class in `classes`. It also holds each
        image's `detections`, the run's `folder` and, with `compare`, the `comparison`.

    Raises:
        InputError: An option or a file is wrong. The message names the cause.

    Example:
        >>> from yolov3 import val
        >>> metrics = val.run(weights="best.pt", data="data.yaml")
        >>> print(metrics.ap, metrics.ap50)
    """

def main(argv: Sequence[str] | None = None) -> None: ...
