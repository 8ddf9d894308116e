"""From options, or a last.pt, to everything a run needs. Bad input is found here, before any file is written."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ...data.dataset import Dataset
from ...data.hyp import Hyp
from ...data.letterbox import Fit, padded_size
from ...data.loading.image_cache import Images
from ...data.loading.tiles import TileImages, Tiles, full_resolution
from ...data.reading.vouching import doubt_known_classes
from ...data.splitting.record import SplitRecord
from ...models.timm_backbone import timm_backbones
from ...models.yolo import Model
from ...utils.console import log
from ...utils.errors import InputError
from ...utils.loss import ComputeLoss
from ...utils.optional import require
from ..devices import describe, select_dtype
from ..options.train import TrainOptions
from ..weights.checkpoint import Weights
from .distributed import World
from .invariance.decision import keep_classes_apart
from .memory import cache_images, check_batch_fits, fit_batch_size
from .objective import Objective
from .partial.negatives import settle_unfamiliar, with_negatives
from .partial.self_training import SelfTraining
from .partial.teachers import Teachers
from .setup.autoanchor import cover_unmatched, refit_anchors, trainable_sizes
from .setup.initial_model import fix_first_layers, freeze, initialise, starting_weights, untrained_model
from .setup.keeping import detected_classes, keep_classes
from .setup.kept import KeptClasses
from .setup.model_input import fit_of, settle_input
from .setup.recipe import Job, Start, choose_hyp, class_weights, loss_hyp
from .setup.splits import Splits, check_same_data, fingerprint, read_splits, use_demo
from .setup.tiles import settle_tiling, training_tiles
from .setup.user_hyp import UserHyp

FEW_IMAGES = 5000
FIT_BATCH_SIZE = -1  # the value of --batch-size that asks for it


@dataclass
class Setup:
    """Everything that a run needs, and that stays the same while it trains."""

    options: TrainOptions  # with `data`, `imgsz` and `batch_size` settled
    typed: dict[str, Any]  # the options that the run was started with, as they were given
    hyp: Hyp
    model: Model
    loss: ComputeLoss
    train: Images
    val: Images
    dtype: torch.dtype
    multi_label: bool
    fingerprint: str  # of the training labels
    split_record: SplitRecord  # of the images that this run and earlier ones trained on and held out
    objectives: list[Objective] = field(default_factory=list)  # loss terms besides those of `loss`
    kept: KeptClasses | None = None  # what the checkpoints hold besides `model`
    unfamiliar: list[bool] | None = None  # which images of --unlabelled are negatives for a branch
    known_classes: list[str] = field(default_factory=list)  # those that the starting weights detect
    teachers: Teachers | None = None
    self_training: SelfTraining | None = None
    tiles: Tiles | None = None  # with --tile, what `train` holds. `val` is then at full resolution

    @property
    def stride(self) -> int:
        """The model's largest stride, of which a picture's sides are multiples."""
        return self.model.max_stride


def prepare(options: TrainOptions, typed: dict[str, Any], world: World, saved: dict[str, Any] | None) -> Setup:
    """Read the data and build the model. `saved` is the last.pt being resumed."""
    dtype = select_dtype(options.amp, world.device)
    _check_ranks(options, world, resuming=saved is not None)
    user_hyp = UserHyp() if saved else UserHyp.of(options)
    is_demo = options.data is None
    if is_demo:
        use_demo(options)
    weights = None
    if saved:
        split_record = SplitRecord.from_run(saved["run"])
        known_classes = saved["training"].get("known_classes", [])
    else:
        _seed_torch(options.seed, world.device)  # a file with only a backbone gets random weights for the rest
        weights = starting_weights(options)
        split_record = SplitRecord.from_run(weights.run if weights else {})
        known_classes = detected_classes(weights) if weights else []
    teachers = Teachers(options, world, saved) if options.teacher else None
    taught = []
    if teachers:
        taught = teachers.names
        teachers.reserve_held_out(split_record)
    splits = read_splits(options, world, split_record, resuming=saved is not None, taught=taught)
    if teachers:
        splits = teachers.teach(splits, known_classes if options.keep_classes else [])
    kept = None
    if saved:
        kept, model = KeptClasses.restore(saved, Path(str(options.resume)))
        if kept:
            splits = kept.trained_splits(splits, model.names)
    elif weights:
        kept, weights, splits = keep_classes(options, weights, splits, user_hyp.values.get("anchors", 0), taught)
    unfamiliar = None
    if kept and kept.branches and splits.unlabelled:
        unfamiliar = settle_unfamiliar(splits, kept.branches[0].model, world, saved)
        splits = with_negatives(splits, unfamiliar, kept.old_classes)
    splits = splits.joined()
    train, val = doubt_known_classes(splits.train, splits.val, known_classes)
    splits = splits._replace(train=train, val=val)

    if saved:
        hyp = Hyp(**saved["training"]["hyp"])
        check_same_data(options, train, model.names, saved)
        tiles = training_tiles(options, train, model, resuming=True)
    else:
        hyp, model, tiles = _start_afresh(options, weights, user_hyp, train, world, dtype)
        if not options.weights and not options.backbone and not is_demo and len(train) < FEW_IMAGES:
            log.info("With this few images, pretrained weights usually do much better: try --weights yolov3-tiny.pt")
    freeze(model, options.freeze)
    _set_up_batch_norm(model, hyp, synchronised=options.sync_bn and _has_several_gpus(world))
    if kept:
        fix_first_layers(model, kept.fork)
    pos_weights = class_weights(options, hyp, train)
    fit = fit_of(model)
    mean_side = math.isqrt(math.prod(fit.input_size(options.imgsz)))
    loss = ComputeLoss(model, hyp=loss_hyp(hyp, pos_weights, model.head.nl, mean_side))
    multi_label = _report_multi_label(train)
    _report_model(model, options.imgsz, world, dtype)
    check_batch_fits(model, options, tiles.dataset if tiles else train, world, dtype)

    self_training = SelfTraining.if_needed(tiles.dataset if tiles else train, options, dtype)
    train_images, val_images = _open_images(options, train, splits.val, fit, world)
    if not saved:
        hyp = _suit_augmentation(hyp, options, user_hyp, model, splits, train_images, world)
    if tiles:
        train_images = TileImages(tiles, train_images, fit)
    return Setup(
        options=options,
        typed=typed,
        hyp=hyp,
        model=model,
        loss=loss,
        train=train_images,
        val=val_images,
        dtype=dtype,
        multi_label=multi_label,
        fingerprint=fingerprint(splits.train),
        split_record=split_record,
        teachers=teachers,
        self_training=self_training,
        kept=kept,
        unfamiliar=unfamiliar,
        known_classes=known_classes,
        tiles=tiles,
    )


def _open_images(options: TrainOptions, train: Dataset, val: Dataset, fit: Fit, world: World) -> tuple[Images, Images]:
    """Return the whole images of both splits, cached if they are to be."""
    if options.tile:
        train_images, val_images = full_resolution(train), full_resolution(val)
    else:
        train_images, val_images = Images(train, options.imgsz, fit), Images(val, options.imgsz, fit)
    if options.cache:
        cache_images(train_images, options.cache, world)
        cache_images(val_images, options.cache, world)
    elif options.tile:  # or each tile would decode all of its image
        cache_images(train_images, "ram", world)
    return train_images, val_images


def _has_several_gpus(world: World) -> bool:
    return world.size > 1 and world.device.type == "cuda"


def _check_ranks(options: TrainOptions, world: World, resuming: bool) -> None:
    if options.sync_bn and not resuming and not _has_several_gpus(world):
        raise InputError("--sync-bn needs several CUDA devices, such as --device 0,1")
    if options.batch_size != FIT_BATCH_SIZE and options.batch_size % world.size:
        raise InputError(
            f"--batch-size {options.batch_size} is the total, and does not divide among {world.size} ranks"
        )


def _seed_torch(seed: int, device: torch.device) -> None:
    """Seed the initial weights and dropout. `launch` restores these two generators, and no others."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


def _start_afresh(
    options: TrainOptions,
    weights: Weights | None,
    user_hyp: UserHyp,
    train: Dataset,
    world: World,
    dtype: torch.dtype,
) -> tuple[Hyp, Model, Tiles | None]:
    """Return a new run's hyperparameters, model and tiles, and settle the options that depend on them."""
    model, transfer = untrained_model(options, weights, train.names, user_hyp.values.get("anchors", 0))
    settle_input(model, options, weights)
    stride = model.max_stride
    side = options.imgsz
    settle_tiling(options, weights, train)
    tiles = training_tiles(options, train, model, resuming=False)
    images_per_epoch = len(train)
    if tiles:
        train = tiles.dataset
        images_per_epoch = tiles.per_epoch
    if options.batch_size == FIT_BATCH_SIZE:
        largest_side = side
        if options.multi_scale:
            largest_side = _round_up(side * 3 // 2, stride)
        options.batch_size = fit_batch_size(model, largest_side, images_per_epoch, world, dtype)

    job = Job(images_per_epoch, options.epochs, options.batch_size, Start.of(transfer, options.backbone))
    hyp = choose_hyp(options, user_hyp, job)
    labels = trainable_sizes(train, options.imgsz, stride, fit_of(model), tiled=tiles is not None)
    if not options.noautoanchor:
        refit_anchors(model, labels, hyp, trained=job.start is Start.KNOWN)
    if transfer and Start.of(transfer) is not job.start:  # with new anchors, a trained head has to learn again
        hyp = choose_hyp(options, user_hyp, replace(job, start=Start.of(transfer)))
    initialise(model, transfer, options, train, hyp)
    return cover_unmatched(model, labels, hyp), model, tiles


def _suit_augmentation(
    hyp: Hyp,
    options: TrainOptions,
    user_hyp: UserHyp,
    model: Model,
    splits: Splits,
    images: Images,
    world: World,
) -> Hyp:
    """Return `hyp` without the augmentations that merge classes, and note in the model whether it may be mirrored."""
    user_keys = user_hyp.chosen_keys
    if not model.flip and "fliplr" not in user_keys:
        log.info(f"{options.cfg or options.weights} has flips turned off, so this run uses fliplr 0")
        hyp = replace(hyp, fliplr=0.0)

    suited = world.from_leader(
        lambda: keep_classes_apart(hyp, user_keys, splits.train_as_read, images, splits.trained_as)
    )
    model.yaml.pop("flip", None)
    if suited.fliplr == 0:
        model.yaml["flip"] = False
    return suited


def _round_up(side: int, stride: int) -> int:
    width, _ = padded_size((side, side), stride)
    return width


def _set_up_batch_norm(model: Model, hyp: Hyp, synchronised: bool) -> None:
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = hyp.bn_momentum
    if synchronised and timm_backbones(model):  # torch's converter would drop the activation inside timm's BatchNorm
        require("timm", "--sync-bn").layers.convert_sync_batchnorm(model)
    elif synchronised:
        nn.SyncBatchNorm.convert_sync_batchnorm(model)


def _report_multi_label(train: Dataset) -> bool:
    """Say whether some objects have several labels, and tell the user if so."""
    labels = int(train.class_counts().sum())
    objects = int(train.opens_trained_object().sum())
    if labels > objects:
        log.info(f"Multi-label data: {labels:,} labels on {objects:,} objects")
    return labels > objects


def _report_model(model: Model, imgsz: int, world: World, dtype: torch.dtype) -> None:
    parameters = sum(parameter.numel() for parameter in model.parameters())
    place = describe(world.device, dtype)
    if world.size > 1:
        place += f", {world.size} ranks"
    log.info(f"Model: {parameters:,} parameters at {imgsz} pixels, on {place}")
