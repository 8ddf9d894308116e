# Written by `make stubs` from train.py and engine/options/train.py. Do not edit.

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import torch

from yolov3.engine.detection.predictor import Predictor
from yolov3.engine.training.callbacks import Callbacks, TrainResult

def run(
    callback: Callbacks | None = None,
    *,
    device: str | int | torch.device | Sequence[int] = "",
    amp: Literal["auto", "bf16", "fp16", "off"] = "auto",
    plain_layers: bool = False,
    name: str | Path = "exp",
    exist_ok: bool = False,
    data: str | Path | Sequence[str | Path] | None = None,
    unlabelled: str | Path | Sequence[str | Path] | None = None,
    teacher: str | Path | Sequence[str | Path] | None = None,
    weights: str | Path | torch.nn.Module | Predictor = "",
    cfg: str | Path = "",
    backbone: str | Path = "",
    hyp: str | Path | Mapping[str, Any] | Sequence[str | Path | Mapping[str, Any]] | None = None,
    epochs: int = 100,
    batch_size: int = 16,
    imgsz: int = 640,
    project: str | Path = "runs/train",
    resume: str | Path | bool | None = None,
    optimizer: Literal["SGD", "Adam", "AdamW", "Muon"] | None = None,
    cos_lr: bool = False,
    patience: int = 100,
    freeze: int | Sequence[int] | None = None,
    seed: int = 0,
    classes: str | int | Sequence[str | int] | None = None,
    keep_classes: bool = False,
    single_cls: bool = False,
    class_weights: Literal["auto", "off"] = "off",
    image_weights: bool = False,
    label_smoothing: float | None = None,
    cache: Literal["ram", "disk"] | bool | None = None,
    tile: bool | None = None,
    rect: bool = False,
    stretch: bool | None = None,
    multi_scale: bool = False,
    noautoanchor: bool = False,
    skip_bad: bool = False,
    workers: int | None = None,
    compile: bool = False,
    sync_bn: bool = False,
    noval: bool = False,
    nosave: bool = False,
    noplots: bool = False,
    save_period: int = -1,
    evolve: int | Literal["auto"] | bool | None = None,
    batch: int = 16,
    img: int = 640,
    img_size: int = 640,
) -> TrainResult:
    """Train a detector. The options are named as the flags of train.py.

    Args:
        callback: A `yolov3.Callback`, which follows the run and can stop it; a function, which gets each epoch's row
            of results.csv as a dict; or a list of them.
        device: cpu, mps, 0, or several such as 0,1,2,3; without it, CUDA is used when present.
        amp: the precision; auto is bf16 where the device has it natively, fp16 on older CUDA cards, and otherwise
            off.
        plain_layers: use torch's own layers: no faster CPU ones, and no folded BatchNorm.
        name: the run's folder inside `project`; a number is added when it exists.
        exist_ok: write into the run's folder even when it exists.
        data: a dataset YAML, Darknet .data file, COCO JSON, folder or bundled name; several are merged by class
            name.
        unlabelled: folders of further images to train on, which need no labels.
        teacher: weights or exports that label what the images do not; the model gains their classes.
        weights: weights to fine-tune; without them, training starts from scratch.
        cfg: a model YAML or Darknet .cfg; without it, that of `weights`, or else yolov3.yaml.
        backbone: start from ImageNet weights: darknet53, or another timm model such as resnet18; needs the package
            timm.
        hyp: a hyperparameter file, values such as lr0=0.002, or both; without a file, the recipe adapts to the job.
        epochs: the number of passes over the training images.
        batch_size: images per batch, over all devices; -1 fits it to the GPU. Also called batch.
        imgsz: the longest side of a training image; a Darknet model has its own default. Also called img or
            img_size.
        project: the folder that holds the runs.
        resume: continue a last.pt or its run folder; without a value, the newest run.
        optimizer: the optimizer, in place of the recipe's.
        cos_lr: lower the learning rate along a cosine, not a line.
        patience: stop after this many epochs without a better score; 0 never stops.
        freeze: layers whose weights are not trained; N alone means the first N.
        seed: decides the initial weights, the order of images and their augmentation.
        classes: train on these classes only, by name or index.
        keep_classes: add the dataset's classes to those of `weights`, which the model still detects.
        single_cls: treat every object as one class.
        class_weights: auto gives rare classes more weight in the class loss.
        image_weights: sample images with rare classes more often.
        label_smoothing: label smoothing, in place of the hyp file's value.
        cache: keep decoded images; without a value, in RAM.
        tile: train on full-resolution tiles of `imgsz`, for large images with small objects; it implies `cache`.
        rect: batch images of similar shape with little padding; turns mosaic off.
        stretch: stretch images to fill the input, and do not letterbox them; without it, as the model expects.
        multi_scale: vary each batch's size between 0.5 and 1.5 times `imgsz`.
        noautoanchor: never refit the anchors to the data.
        skip_bad: leave out images whose files or labels are broken.
        workers: data-loading processes per device; without it, as many as the cores allow.
        compile: run the network and the loss through torch.compile.
        sync_bn: share BatchNorm statistics between several CUDA devices.
        noval: validate after the last epoch only.
        nosave: write last.pt only at the end, or when told to stop.
        noplots: draw no plots.
        save_period: also keep epochN.pt every this many epochs.
        evolve: search hyperparameters with this many trials; without a value, 300, or as many as a resumed search
            had.

    Returns:
        The run's `folder`, its `best` and `last` weights, and the best epoch's `metrics`.

    Raises:
        InputError: An option or a file is wrong. The message names the cause.

    Example:
        >>> from yolov3 import train
        >>> result = train.run(data="data.yaml", weights="yolov3-tiny.pt", epochs=30)
        >>> print(result.best, result.metrics["ap50"])
    """

def main(argv: Sequence[str] | None = None) -> None: ...
