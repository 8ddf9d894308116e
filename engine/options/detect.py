"""The options of detect.py."""

from dataclasses import dataclass

from ...utils.errors import InputError
from .base import MAX_IMAGE_SIZE, STRETCH_HELP, WEIGHTS_TYPES, RunOptions, check_half, check_sides, option

DEFAULT_CONFIDENCE = 0.25
DEFAULT_IOU = 0.45
DEFAULT_MAX_DETECTIONS = 1000


def check_confidence(conf_thres: float | str) -> None:
    """Refuse a `--conf-thres` that is text, but names no thresholds."""
    if not isinstance(conf_thres, str) or conf_thres == "auto":
        return
    if not conf_thres.lower().endswith(".json"):
        raise InputError(f"--conf-thres takes a number, auto or a .json file of thresholds, not {conf_thres!r}")


@dataclass
class DetectOptions(RunOptions):
    """Find objects in images, videos and streams, and save them drawn or as data."""

    weights: list[str] = option(
        ["best.pt"],
        "a checkpoint, Darknet weights or an export; several are an ensemble. best.pt is the newest run's",
        accepts=WEIGHTS_TYPES,
    )
    source: list[str] | None = option(
        None,
        "images, videos, folders, globs, .txt or .streams lists, URLs, a camera's number, or screen; without it, a "
        "few of the model's validation images",
    )
    cfg: str | None = option(None, "the .cfg of Darknet weights, when it is not beside them")
    data: str | None = option(None, "a dataset YAML or .names file, for weights that hold no class names")
    imgsz: list[int] | None = option(
        None,
        "the longest side in pixels, or the largest height and width; without it, the size trained at, or 640",
        low=1,
        high=MAX_IMAGE_SIZE,
    )
    stretch: bool | None = option(None, STRETCH_HELP)
    conf_thres: float | str = option(
        DEFAULT_CONFIDENCE,
        "the confidence to exceed; for one per class, auto for those in best.pt, or val.py's thresholds.json",
        low=0,
        high=1,
    )
    iou_thres: float = option(DEFAULT_IOU, "the IoU above which the weaker of two boxes is dropped", low=0, high=1)
    max_det: int = option(DEFAULT_MAX_DETECTIONS, "the maximum number of boxes per image", low=1)
    classes: list[str | int] | None = option(None, "keep only these classes, by name or else by index", low=0)
    agnostic_nms: bool = option(False, "let boxes of different classes suppress each other")
    multi_label: bool | None = option(
        None, "report every class of a box that is over its threshold; without it, as the model was trained"
    )
    tile: bool | None = option(
        None, "also look at large images in full-resolution tiles of --imgsz; without it, as the model was trained"
    )
    augment: bool = option(False, "also look at each image flipped and at smaller scales")
    half: bool = option(False, "the same as --amp fp16")
    batch_size: int | None = option(
        None, "the maximum number of images per batch; without it, what suits the device", low=1, high=1024
    )
    vid_stride: int = option(1, "use every Nth frame of a video or stream", low=1)
    track: bool = option(False, "give each object an id that follows it across frames")

    project: str = option("runs/detect", "where runs are saved")
    nosave: bool = option(False, "do not save drawn images and videos")
    save_txt: bool = option(False, "save labels/<stem>.txt, with a row of class cx cy w h for each detection")
    save_conf: bool = option(False, "add the confidence to the rows of --save-txt")
    save_crop: bool = option(False, "save each object's pixels in crops/<class>/")
    save_json: bool = option(False, "save all detections in detections.json")
    save_csv: bool = option(False, "save all detections in detections.csv")
    save_dataset: str | None = option(
        None,
        "save the images with the detections as labels in dataset/, and in review.csv the order to check them in",
        choices=("yolo", "coco", "voc", "labelme"),
    )
    visualize: bool = option(False, "save each layer's feature maps, for every image and a video's first frame")
    view_img: bool = option(False, "show the results in a window; q stops")
    line_thickness: int = option(3, "the width of a box's outline in pixels; the text grows with it", low=1, high=100)
    hide_labels: bool = option(False, "draw boxes without text")
    hide_conf: bool = option(False, "draw names without confidences")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_confidence(self.conf_thres)
        check_sides(self.imgsz)
        check_half(self.half, self.amp)
        if self.save_conf and not self.save_txt:
            raise InputError("--save-conf adds a column to the files of --save-txt; give that too")
