"""The hyperparameters of a run: one rule from the size of the job, then the user's file, then their flags."""

from dataclasses import asdict, dataclass, replace
from enum import Enum
from typing import Any

import numpy as np

from ...data.dataset import Dataset
from ...data.hyp import Hyp
from ...data.loading.sampling import rare_class_weights
from ...utils.console import log
from ...utils.errors import as_input_error, first_few
from ...utils.loss_inputs import per_class_weights
from ..options.train import TrainOptions

LARGE_DATASET = 50_000  # images
IMAGES_A_STEP = 16


class Start(Enum):
    SCRATCH = "from scratch"
    PRETRAINED = "from pretrained weights"
    KNOWN = "from weights that already detect most of the classes"


# The body's learning rate at up to 200 steps, and the head's as a multiple. The more is known, the more is at stake.
LEARNING_RATES = {Start.SCRATCH: (0.008, 2), Start.PRETRAINED: (0.001, 16), Start.KNOWN: (0.00025, 1)}


@dataclass(frozen=True)
class Job:
    """What can be counted before training starts."""

    images: int
    epochs: int
    batch_size: int
    start: Start

    @property
    def steps(self) -> int:
        """Optimizer steps under the small-job recipe."""
        return self.epochs * -(-self.images // max(self.batch_size, IMAGES_A_STEP))


def small_job_recipe(job: Job, optimizer: str) -> Hyp:
    """The COCO recipe expects hundreds of thousands of steps. This one makes the most of hundreds."""
    lr, head_lr = LEARNING_RATES[job.start]
    lr *= min((200 / job.steps) ** 0.25, 1)
    if optimizer != "Muon":
        lr /= 4
    horizon = max(job.steps / 30, 1)
    strength = min(0.25 + job.epochs * 0.0075, 1)  # images seen only a few times cannot be overfitted
    return Hyp(
        optimizer=optimizer,
        lr0=lr,
        lr_hold=0.5,
        head_lr=head_lr,
        momentum=0.9,
        weight_decay=Hyp.weight_decay if optimizer == "Adam" else 0.05,  # plain Adam adds its decay to the gradient
        nominal_batch=IMAGES_A_STEP,
        warmup_epochs=min(job.epochs / 15, 3),
        warmup_min_batches=0,
        warmup_bias_lr=0,
        ema_decay=1 - 1 / horizon,
        ema_ramp=horizon,
        bn_momentum=0.1,
        residual_init=0.2,
        data_priors=1,
        cls=1.0,
        obj=0.4,
        anchor_recall=0.8 if job.start is Start.KNOWN else Hyp.anchor_recall,  # new anchors undo a trained head
        hsv_s=Hyp.hsv_s * strength,
        hsv_v=Hyp.hsv_v * strength,
        scale=Hyp.scale * strength,
        mosaic_focus=float(job.start is Start.SCRATCH),  # it lowers AP in fine-tuning
        mosaic_off=0.2,
    )


def choose_hyp(options: TrainOptions, from_file: dict[str, Any], job: Job) -> Hyp:
    """Return the hyperparameters, and say why they were chosen and how they differ from the COCO recipe."""
    optimizer = options.optimizer or from_file.get("optimizer")
    if "lr0" in from_file:
        hyp, reason = Hyp(), f"that of {options.hyp}"
        if from_file.get("optimizer", optimizer) != optimizer:
            log.warning(f"the lr0 and weight_decay in {options.hyp} are for {from_file['optimizer']}, not {optimizer}")
    elif optimizer == "SGD" or (job.images >= LARGE_DATASET and not optimizer):
        hyp, reason = Hyp(), "the COCO recipe, " + ("for SGD" if optimizer else f"for {LARGE_DATASET:,} images or more")
    else:
        hyp = small_job_recipe(job, optimizer or "Muon")
        reason = f"adapted to {job.steps:,} steps in {job.epochs} epochs, {job.start.value}"
    flags: dict[str, Any] = {"optimizer": options.optimizer, "label_smoothing": options.label_smoothing}
    hyp = replace(hyp, **from_file | {key: value for key, value in flags.items() if value is not None})
    changes = [
        f"{key} {value:.3g}"
        for key, value in asdict(hyp).items()
        if isinstance(value, int | float) and value != getattr(Hyp, key)
    ]
    log.info(f"Recipe: {reason}. {', '.join([hyp.optimizer, *changes])}")
    return hyp


def class_weights(options: TrainOptions, hyp: Hyp, dataset: Dataset) -> list[float]:
    """Return each class's pos_weight: the recipe's `cls_pw`, times what `--class-weights auto` derives."""
    with as_input_error(options.hyp):
        weights = per_class_weights(hyp.cls_pw, len(dataset.names), dataset.names).numpy()
    if options.class_weights == "auto":
        weights = weights * rare_class_weights(dataset.class_counts())
    if len(dataset.names) == 1:
        log.info("One class: there is no class loss, so it shows as 0, and confidence is objectness alone")
    elif options.class_weights == "auto" or np.any(weights != 1):
        listed = [f"{name} {weight:.3g}" for name, weight in zip(dataset.names, weights, strict=True)]
        log.info(f"Class weights: {first_few(listed, 100)}")
    return weights.tolist()


def loss_hyp(hyp: Hyp, pos_weights: list[float], scales: int, imgsz: int) -> dict[str, Any]:
    """Return ComputeLoss's values, with the gains scaled to the model, the classes and the image size."""
    return asdict(hyp) | {
        "box": hyp.box * 3 / scales,
        "cls": hyp.cls * len(pos_weights) / 80 * 3 / scales,
        "obj": hyp.obj * (imgsz / 640) ** 2 * 3 / scales,
        "cls_pw": pos_weights,
    }
