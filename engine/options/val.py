"""val.py's options."""

from dataclasses import dataclass

from ...utils.errors import InputError
from .base import MAX_IMAGE_SIZE, RunOptions, check_half, option


@dataclass
class ValOptions(RunOptions):
    """Score a detector on a dataset with COCO's AP."""

    weights: list[str] = option(["best.pt"], "a checkpoint or an export; several form an ensemble")
    data: str | None = option(None, "a dataset YAML, Darknet .data file or folder; without it, the checkpoint's own")
    cfg: str | None = option(None, "the .cfg of Darknet weights, unless it lies beside them")
    imgsz: int | None = option(
        None,
        "the longest side; without it, the training size",
        low=32,
        high=MAX_IMAGE_SIZE,
    )
    task: str = option(
        "val", "the split to score; speed times val at detect's thresholds", choices=("val", "train", "test", "speed")
    )
    batch_size: int = option(32, "the maximum number of images per batch", low=1)
    conf_thres: float = option(0.001, "the lowest confidence kept", low=0, high=1)
    iou_thres: float = option(0.6, "boxes that overlap more than this are suppressed", low=0, high=1)
    max_det: int = option(300, "the maximum number of detections per image", low=1)
    workers: int | None = option(
        None, "threads that read images; without it, as many as the cores allow", low=0, high=256
    )
    single_cls: bool = option(False, "treat every object and detection as one class")
    augment: bool = option(False, "test-time scaling and flipping")
    half: bool = option(False, "the same as --amp fp16")
    skip_bad: bool = option(False, "leave out images whose files or labels are broken")
    verbose: bool = option(False, "list each class even when there are 50 or more")
    save_txt: bool = option(False, "write each image's detections to labels/")
    save_conf: bool = option(False, "add confidences to --save-txt's rows")
    save_json: bool = option(False, "write the detections as COCO results")
    noplots: bool = option(False, "draw no plots")
    project: str = option("runs/val", "the folder that holds the runs")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.save_conf and not self.save_txt:
            raise InputError("--save-conf adds a column to the files of --save-txt; give both")
        check_half(self.half, self.amp)
