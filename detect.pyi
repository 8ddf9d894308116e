# Written by `make stubs` from detect.py and engine/options/detect.py. Do not edit.

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import torch

from yolov3.engine.detection.predictor import Predictor
from yolov3.engine.detection.run import DetectionRun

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
    source: str | Path | Sequence[str | Path] | None = None,
    cfg: str | Path | None = None,
    data: str | Path | None = None,
    imgsz: int | Sequence[int] | None = None,
    stretch: bool | None = None,
    conf_thres: float | str | Path = 0.25,
    iou_thres: float = 0.45,
    max_det: int = 1000,
    classes: str | Path | int | Sequence[str | Path | int] | None = None,
    agnostic_nms: bool = False,
    multi_label: bool | None = None,
    tile: bool | None = None,
    augment: bool = False,
    half: bool = False,
    batch_size: int | None = None,
    vid_stride: int = 1,
    track: bool = False,
    project: str | Path = "runs/detect",
    nosave: bool = False,
    save_txt: bool = False,
    save_conf: bool = False,
    save_crop: bool = False,
    save_json: bool = False,
    save_csv: bool = False,
    save_dataset: Literal["yolo", "coco", "voc", "labelme"] | None = None,
    visualize: bool = False,
    view_img: bool = False,
    line_thickness: int = 3,
    hide_labels: bool = False,
    hide_conf: bool = False,
    img: int | Sequence[int] | None = None,
    img_size: int | Sequence[int] | None = None,
    conf: float | str | Path = 0.25,
    iou: float = 0.45,
    batch: int | None = None,
) -> DetectionRun:
    """Find objects in images, videos and streams. The options are named as the flags of detect.py.

    Args:
        device: cpu, mps, or a CUDA index such as 0; without it, CUDA is used when present.
        amp: the precision; auto is bf16 where the device has it natively, fp16 on older CUDA cards, and otherwise
            off.
        plain_layers: use torch's own layers: no faster CPU ones, and no folded BatchNorm.
        name: the run's folder inside `project`; a number is added when it exists.
        exist_ok: write into the run's folder even when it exists.
        weights: a checkpoint, Darknet weights or an export; several are an ensemble. best.pt is the newest run's.
        source: images, videos, folders, globs, .txt or .streams lists, URLs, a camera's number, or screen; without
            it, a few of the model's validation images.
        cfg: the .cfg of Darknet weights, when it is not beside them.
        data: a dataset YAML or .names file, for weights that hold no class names.
        imgsz: the longest side in pixels, or the largest height and width; without it, the size trained at, or 640.
            Also called img or img_size.
        stretch: stretch images to fill the input, and do not letterbox them; without it, as the model expects.
        conf_thres: the confidence to exceed; for one per class, auto for those in best.pt, or val.py's
            thresholds.json. Also called conf.
        iou_thres: the IoU above which the weaker of two boxes is dropped. Also called iou.
        max_det: the maximum number of boxes per image.
        classes: keep only these classes, by name or else by index.
        agnostic_nms: let boxes of different classes suppress each other.
        multi_label: report every class of a box that is over its threshold; without it, as the model was trained.
        tile: also look at large images in full-resolution tiles of `imgsz`; without it, as the model was trained.
        augment: also look at each image flipped and at smaller scales.
        half: the same as `amp` fp16.
        batch_size: the maximum number of images per batch; without it, what suits the device. Also called batch.
        vid_stride: use every Nth frame of a video or stream.
        track: give each object an id that follows it across frames.
        project: where runs are saved.
        nosave: do not save drawn images and videos.
        save_txt: save labels/<stem>.txt, with a row of class cx cy w h for each detection.
        save_conf: add the confidence to the rows of `save_txt`.
        save_crop: save each object's pixels in crops/<class>/.
        save_json: save all detections in detections.json.
        save_csv: save all detections in detections.csv.
        save_dataset: save the images with the detections as labels in dataset/, and in review.csv the order to
            check them in.
        visualize: save each layer's feature maps, for every image and a video's first frame.
        view_img: show the results in a window; q stops.
        line_thickness: the width of a box's outline in pixels; the text grows with it.
        hide_labels: draw boxes without text.
        hide_conf: draw names without confidences.

    Returns:
        The run's `folder`, and its counts of `frames` and `detections`.

    Raises:
        InputError: An option or a file is wrong. If one source cannot be read, the others are done first.

    Example:
        >>> from yolov3 import detect
        >>> run = detect.run(weights="best.pt", source="clip.mp4", track=True, save_json=True)
        >>> print(run.folder, run.detections)
    """

def main(argv: Sequence[str] | None = None) -> None: ...
