"""val.py's options."""

from dataclasses import dataclass

from ...utils.errors import InputError
from .base import MAX_IMAGE_SIZE, STRETCH_HELP, WEIGHTS_TYPES, RunOptions, check_half, option
from .detect import check_confidence

LOWEST_CONFIDENCE = 0.001


@dataclass
class ValOptions(RunOptions):
    """Score a detector on a dataset with COCO's AP."""

    weights: list[str] = option(
        ["best.pt"], "a checkpoint or an export; several form an ensemble", accepts=WEIGHTS_TYPES
    )
    compare: list[str] | None = option(
        None, "other weights to score on the same images, to tell a real difference from noise", accepts=WEIGHTS_TYPES
    )
    data: list[str] | None = option(
        None, "one or more dataset YAMLs, Darknet .data files, COCO JSONs or folders; without it, the checkpoint's own"
    )
    cfg: str | None = option(None, "the .cfg of Darknet weights, unless it lies beside them")
    imgsz: int | None = option(
        None,
        "the longest side; without it, the training size",
        low=32,
        high=MAX_IMAGE_SIZE,
    )
    stretch: bool | None = option(None, STRETCH_HELP)
    task: str = option(
        "val", "the split to score; speed times val at detect's thresholds", choices=("val", "train", "test", "speed")
    )
    batch_size: int = option(32, "the maximum number of images per batch", low=1)
    conf_thres: float | str = option(
        LOWEST_CONFIDENCE,
        "the confidence to exceed. A higher one, auto or a thresholds.json scores what detect reports with it",
        low=0,
        high=1,
    )
    iou_thres: float | None = option(
        None,
        "boxes that overlap more than this are suppressed; without it, 0.6, or 0.45 when scoring what detect reports",
        low=0,
        high=1,
    )
    agnostic_nms: bool = option(False, "let boxes of different classes suppress each other, as in detect")
    min_precision: float | None = option(None, "find each class's threshold for this precision", low=0, high=1)
    min_recall: float | None = option(None, "find each class's threshold for this recall", low=0, high=1)
    max_det: int | None = option(
        None, "the maximum number of detections per image; without it, 300, or more for crowded images", low=1
    )
    workers: int | None = option(
        None, "threads that read images; without it, as many as the cores allow", low=0, high=256
    )
    single_cls: bool = option(False, "treat every object and detection as one class")
    tile: bool | None = option(
        None, "also look at large images in full-resolution tiles of --imgsz; without it, as the model was trained"
    )
    augment: bool = option(False, "test-time scaling and flipping")
    half: bool = option(False, "the same as --amp fp16")
    skip_bad: bool = option(False, "leave out images whose files or labels are broken")
    verbose: bool = option(False, "list each class even when there are 50 or more")
    save_txt: bool = option(False, "write each image's detections to labels/")
    save_conf: bool = option(False, "add confidences to --save-txt's rows")
    save_json: bool = option(False, "write the detections as COCO results")
    report: bool = option(False, "explain the errors in report.html, errors.csv and suspects.csv")
    noplots: bool = option(False, "draw no plots")
    project: str = option("runs/val", "the folder that holds the runs")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.save_conf and not self.save_txt:
            raise InputError("--save-conf adds a column to the files of --save-txt; give both")
        check_confidence(self.conf_thres)
        check_half(self.half, self.amp)
        if self.task == "speed" and (self.report or self.compare):
            raise InputError("--task speed only takes the time. Leave it out to use --report or --compare")
        ways = [self.sets_threshold, self.min_precision is not None, self.min_recall is not None]
        if ways.count(True) > 1:
            raise InputError("--conf-thres, --min-precision and --min-recall each set the thresholds; give one")

    @property
    def has_target(self) -> bool:
        """Whether the thresholds are to reach a given precision or recall."""
        return self.min_precision is not None or self.min_recall is not None

    @property
    def sets_threshold(self) -> bool:
        """Whether `conf_thres` is one to detect with, and not the floor under which nothing is scored."""
        return isinstance(self.conf_thres, str) or self.conf_thres > LOWEST_CONFIDENCE
