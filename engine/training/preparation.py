"""From options, or a last.pt, to everything a run needs. Bad input is found here, before any file is written."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ...data.dataset import Dataset
from ...data.demo import demo_dataset
from ...data.hyp import Hyp, read_hyp
from ...data.letterbox import padded_size
from ...data.loading.image_cache import Images
from ...data.reading.read import locate_dataset, read_training_splits
from ...models.yolo import Model
from ...utils.console import log
from ...utils.errors import InputError
from ...utils.loss import ComputeLoss
from ..classes import as_one_class, select_classes
from ..devices import describe, select_dtype
from ..options.train import DEMO_DEFAULTS, TrainOptions
from ..weights.checkpoint import from_checkpoint
from .distributed import World
from .initial_model import freeze, initialise, untrained_model
from .memory import cache_images, fit_batch_size
from .recipe import Job, Start, choose_hyp, class_weights, loss_hyp

FEW_IMAGES = 5000


@dataclass
class Setup:
    options: TrainOptions  # with `data`, `imgsz` and `batch_size` settled
    typed: dict[str, Any]  # the options that the run was started with, as they were given
    hyp: Hyp
    model: Model
    loss: ComputeLoss
    train: Images
    val: Images
    dtype: torch.dtype
    multi_label: bool
    fingerprint: str  # of the training labels, to recognise the dataset when it has moved or changed


def prepare(options: TrainOptions, typed: dict[str, Any], world: World, saved: dict[str, Any] | None) -> Setup:
    """`saved` is the last.pt being resumed."""
    dtype = select_dtype(options.amp, world.device)
    if options.sync_bn and not saved and (world.size == 1 or world.device.type != "cuda"):
        raise InputError("--sync-bn needs several CUDA devices, such as --device 0,1")
    if options.batch_size > 0 and options.batch_size % world.size:
        raise InputError(
            f"--batch-size {options.batch_size} is the total, and does not divide among {world.size} ranks"
        )
    from_file = read_hyp(options.hyp) if options.hyp and not saved else {}
    demo = options.data is None
    if demo:
        _use_demo(options)
    train, val = _read_data(options, world)

    if saved:
        hyp, model = Hyp(**saved["training"]["hyp"]), from_checkpoint(saved, Path(str(options.resume))).model
        _check_same_data(options, train, saved)
    else:
        hyp, model = _start_afresh(options, from_file, train, world, dtype)
        if not options.weights and not demo and len(train) < FEW_IMAGES:
            log.info("With this few images, pretrained weights usually do much better: try --weights yolov3-tiny.pt")
    freeze(model, options.freeze)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = hyp.bn_momentum
    if options.sync_bn and world.size > 1 and world.device.type == "cuda":
        nn.SyncBatchNorm.convert_sync_batchnorm(model)
    loss = ComputeLoss(model, hyp=loss_hyp(hyp, class_weights(options, hyp, train), model.head.nl, options.imgsz))

    labels, boxes = int(train.class_counts().sum()), int(train.opens_trained_object().sum())
    if labels > boxes:
        log.info(f"Multi-label data: {labels:,} labels on {boxes:,} objects")
    parameters = sum(parameter.numel() for parameter in model.parameters())
    ranks = f", {world.size} ranks" if world.size > 1 else ""
    log.info(f"Model: {parameters:,} parameters at {options.imgsz} pixels, on {describe(world.device, dtype)}{ranks}")
    splits = Images(train, options.imgsz), Images(val, options.imgsz)
    if options.cache:
        for images in splits:
            cache_images(images, options.cache, world)
    return Setup(options, typed, hyp, model, loss, *splits, dtype, labels > boxes, _fingerprint(train))


def _use_demo(options: TrainOptions) -> None:
    options.data = str(demo_dataset())
    for name, value in DEMO_DEFAULTS.items():
        if name not in options.given and not (name == "cfg" and options.weights):
            setattr(options, name, value)
    log.info("No --data was given, so this is the demo, on generated shapes")


def _read_data(options: TrainOptions, world: World) -> tuple[Dataset, Dataset]:
    options.data = str(locate_dataset(str(options.data)))
    # A machine's first rank downloads and scans; the others then find its cache.
    splits = read_training_splits(options.data, options.skip_bad, options.seed) if world.local_rank == 0 else None
    world.barrier()
    train, val = splits or read_training_splits(options.data, options.skip_bad, options.seed)
    if options.classes:
        train, val = (select_classes(split, options.classes) for split in (train, val))
        options.classes = train.names
    if options.single_cls:
        train, val = map(as_one_class, (train, val))
    for name, split in (("train", train), ("val", val)):
        if not split.class_counts().any():
            raise InputError(
                f"{options.data}: the {name} split has no objects{' of --classes' * bool(options.classes)}"
            )
    if len(set(world.gather(_fingerprint(train)))) > 1:
        raise InputError(f"{options.data} does not hold the same training labels on every machine")
    return train, val


def _start_afresh(
    options: TrainOptions, from_file: dict[str, Any], train: Dataset, world: World, dtype: torch.dtype
) -> tuple[Hyp, Model]:
    model, transfer = untrained_model(options, train.names, from_file.get("anchors", 0))
    stride = int(model.stride.max())
    side = padded_size((max(options.imgsz, 2 * stride),) * 2, stride)[0]
    if side != options.imgsz:
        log.warning(f"--imgsz {options.imgsz} is raised to {side}: it must be a multiple of {stride}, and two at least")
        options.imgsz = side
    if options.batch_size == -1:
        largest = padded_size((side * 3 // 2,) * 2, stride)[0] if options.multi_scale else side
        options.batch_size = fit_batch_size(model, largest, len(train), world, dtype)
    start = Start.SCRATCH if not transfer else Start.KNOWN if transfer.already_detects else Start.PRETRAINED
    hyp = choose_hyp(options, from_file, Job(len(train), options.epochs, options.batch_size, start))
    initialise(model, transfer, options, train, hyp)
    return hyp, model


def _fingerprint(dataset: Dataset) -> str:
    return hashlib.sha256(dataset.starts.tobytes() + dataset.labels.tobytes()).hexdigest()


def _check_same_data(options: TrainOptions, train: Dataset, saved: dict[str, Any]) -> None:
    if train.names != saved["names"]:
        raise InputError(f"--resume: the classes of {options.data} are not the run's. Start a new run with --weights")
    if _fingerprint(train) != saved["training"]["fingerprint"]:
        if options.data != saved["run"]["data"]:
            raise InputError(f"--data conflicts with the run being resumed, which trained on {saved['run']['data']}")
        log.warning("the training labels have changed since the run was saved; it continues on the new ones")
