# Written by `make stubs` from check.py and engine/options/check.py. Do not edit.

from collections.abc import Sequence
from pathlib import Path

from yolov3.engine.check import Report

def run(
    *,
    data: str | Path | Sequence[str | Path] = ["coco128.yaml"],
    cfg: str | Path = "yolov3.yaml",
    imgsz: int = 640,
    noplots: bool = False,
    project: str | Path = "runs/check",
    name: str | Path = "exp",
    exist_ok: bool = False,
    img: int = 640,
    img_size: int = 640,
) -> Report:
    """Report a dataset's health. The options are named as the flags of check.py.

    Args:
        data: one or more dataset YAMLs, Darknet .data files, COCO JSONs or folders.
        cfg: model YAML or Darknet .cfg whose anchors are compared with the boxes.
        imgsz: training size in pixels, at which boxes are measured. Also called img or img_size.
        noplots: draw no contact sheets or label plots.
        project: folder that holds the reports.
        name: the report's folder inside `project`; numbered when it exists.
        exist_ok: write into the report's folder even when it exists.

    Returns:
        The report. Faults in the dataset's files are listed in its `errors`, and are not raised.

    Raises:
        InputError: An option is wrong, or the dataset cannot be found.

    Example:
        >>> from yolov3 import check
        >>> report = check.run(data="my_dataset/")
        >>> print(report.errors, report.warnings)
    """

def main(argv: Sequence[str] | None = None) -> None: ...
