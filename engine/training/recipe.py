"""The hyperparameters of a run: one rule from the size of the job, then the user's file, then their flags."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from ...data.dataset import Dataset
from ...data.errors import blame
from ...data.hyp import Hyp
from ...data.sampling import rare_class_weights
from ...utils.console import log
from ...utils.loss_inputs import per_class_weights
from ..options.train import TrainOptions

LARGE_DATASET = 50_000  # images


@dataclass(frozen=True)
class Job:
    """What can be counted before training starts."""

    images: int
    epochs: int
    batch_size: int
    imgsz: int
    classes: int
    pretrained: bool

    @property
    def batches(self) -> int:
        return self.epochs * -(-self.images // self.batch_size)


def small_job_recipe(job: Job) -> Hyp:
    return Hyp(
        optimizer="Muon",
        lr0=0.004,
        lr_hold=0.5,
        momentum=0.9,
        weight_decay=0.05,
        nominal_batch=min(16, job.batch_size),
        warmup_epochs=0,
        warmup_min_batches=min(round(job.batches / 15), 200),
        warmup_bias_lr=0,
        ema_decay=1 - 1 / max(job.batches / 30, 1),
        ema_ramp=max(job.batches / 30, 1),
        bn_momentum=0.1,
        cls=0.25 * 80 / job.classes,
        obj=(640 / job.imgsz) ** 2 * 0.5,
        mosaic_off=0.2,
        data_priors=1,
    )


def choose_hyp(options: TrainOptions, from_file: dict[str, Any], job: Job) -> tuple[Hyp, str]:
    """Return the hyperparameters, and a line that says why and how they differ from the COCO recipe."""
    optimizer = options.optimizer or from_file.get("optimizer")
    if "lr0" in from_file:
        hyp, reason = Hyp(), f"that of {options.hyp}"
    elif optimizer == "SGD" or (job.images >= LARGE_DATASET and not optimizer):
        hyp, reason = Hyp(), "the COCO recipe, " + ("for SGD" if optimizer else f"for {LARGE_DATASET:,} images or more")
    else:
        start = "from pretrained weights" if job.pretrained else "from scratch"
        hyp, reason = small_job_recipe(job), f"adapted to {job.batches:,} batches and {job.classes} classes, {start}"
    flags: dict[str, Any] = {"optimizer": options.optimizer, "label_smoothing": options.label_smoothing}
    hyp = replace(hyp, **from_file | {key: value for key, value in flags.items() if value is not None})
    changes = [
        f"{key} {value:.3g}"
        for key, value in asdict(hyp).items()
        if isinstance(value, int | float) and value != getattr(Hyp, key)
    ]
    return hyp, f"Recipe: {reason}. {', '.join([hyp.optimizer, *changes])}"


def class_weights(options: TrainOptions, hyp: Hyp, dataset: Dataset) -> list[float]:
    """Return each class's pos_weight: the recipe's `cls_pw`, times what `--class-weights auto` derives."""
    with blame(options.hyp):
        weights = per_class_weights(hyp.cls_pw, len(dataset.names), dataset.names).numpy()
    if options.class_weights == "auto":
        weights = weights * rare_class_weights(dataset.class_counts())
    if len(dataset.names) == 1:
        log.info("One class: there is no class loss, so it shows as 0, and confidence is objectness alone")
    elif options.class_weights == "auto" or np.any(weights != 1):
        listed = [f"{name} {weight:.3g}" for name, weight in zip(dataset.names, weights, strict=True)]
        log.info(f"Class weights: {', '.join(listed[:100])}{', ...' * (len(listed) > 100)}")
    return weights.tolist()


def loss_hyp(hyp: Hyp, pos_weights: list[float], scales: int, imgsz: int) -> dict[str, Any]:
    """Return ComputeLoss's values, with the gains scaled to the model, the classes and the image size."""
    return asdict(hyp) | {
        "box": hyp.box * 3 / scales,
        "cls": hyp.cls * len(pos_weights) / 80 * 3 / scales,
        "obj": hyp.obj * (imgsz / 640) ** 2 * 3 / scales,
        "cls_pw": pos_weights,
    }
