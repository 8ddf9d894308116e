"""The options of check.py."""

from dataclasses import dataclass

from .base import MAX_IMAGE_SIZE, Options, option


@dataclass
class CheckOptions(Options):
    """Report a dataset's health before training. Exits 2 if it has errors."""

    data: list[str] = option(["coco128.yaml"], "one or more dataset YAMLs, Darknet .data files, COCO JSONs or folders")
    cfg: str = option("yolov3.yaml", "model YAML or Darknet .cfg whose anchors are compared with the boxes")
    imgsz: int = option(
        640,
        "training size in pixels, at which boxes are measured",
        low=32,
        high=MAX_IMAGE_SIZE,
    )
    noplots: bool = option(False, "draw no contact sheets or label plots")
    project: str = option("runs/check", "folder that holds the reports")
    name: str = option("exp", "the report's folder inside --project; numbered when it exists")
    exist_ok: bool = option(False, "write into the report's folder even when it exists")
