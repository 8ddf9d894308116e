"""From check.py's options to a report."""

from collections.abc import Sequence

import numpy as np

from ...data.layout.description import Description
from ...data.reading.members import Member
from ...data.reading.read import describe_datasets, scan_splits
from ...data.reading.scanning import Scan
from ...data.tiling import advice_on_tiles
from ...models.anchors import anchors_per_scale
from ...models.spec import is_cfg, read_spec
from ...utils.errors import as_input_error
from ..options.check import CheckOptions
from ..runs import create_run_folder
from .decoding import decode_images
from .report import Report, publish
from .several import join_datasets_of
from .statistics import class_table, class_warnings, describe_anchors, describe_boxes, describe_objects


def check_dataset(options: CheckOptions) -> Report:
    anchors = _read_anchors(options.cfg)
    descriptions = describe_datasets(options.data)
    all_scans = [scan_splits(description, list(description.splits) or ["train"]) for description in descriptions]
    folder = create_run_folder(options.project, options.name, options.exist_ok)
    report = Report(folder / "report.txt", {})
    sections = []
    members = []
    damaged: set[str] = set()
    for description, scans in zip(descriptions, all_scans, strict=True):
        report.datasets = {scan.split: scan.dataset for scan in scans if scan.dataset}
        _add_findings(report, scans)
        damaged |= decode_images(report, str(description.source))
        sections.append(_overview(description, scans))
        if report.datasets:
            members.append(Member.of(description, scans))
    if len(descriptions) > 1:
        sections += join_datasets_of(report, members)

    datasets = report.datasets
    if datasets:
        sections.append(class_table(datasets))
        sections.append(_describe_first_split(report, anchors, options))
        report.warnings += class_warnings(datasets)
        if not options.noplots:
            from .sheets import draw_sheets  # loads matplotlib

            draw_sheets(folder, datasets, damaged)
    publish(report, sections)
    return report


def _overview(description: Description, scans: Sequence[Scan]) -> list[str]:
    lines = [str(description.source)]
    lines += [scan.summary() for scan in scans if scan.dataset]
    if "val" not in description.splits:
        lines.append("There is no val split; train.py will hold out a share of the images.")
    return lines


def _read_anchors(cfg: str) -> np.ndarray | None:
    """Return a model's anchors, (n, 2), or None if it gives only their number, so that they are fitted to the data."""
    with as_input_error(cfg):
        if is_cfg(cfg):
            from ..weights.darknet import read_cfg  # loads torch

            spec, *_ = read_cfg(cfg)
        else:
            spec = read_spec(cfg)
        anchors = spec["anchors"]
        scale_count = len(anchors) if isinstance(anchors, list) else 1
        checked = anchors_per_scale(anchors, strides=[1] * scale_count, keep_order=True)
    if not isinstance(anchors, list):
        return None
    return np.array(checked, float).reshape(-1, 2)


def _add_findings(report: Report, scans: Sequence[Scan]) -> None:
    for scan in scans:
        # Exports often name a test split that they lack, or whose labels are withheld, and training never reads it.
        is_harmless = scan.split == "test" and scan.dataset is None and len(scans) > 1
        if is_harmless:
            report.warnings += scan.findings.problems
        else:
            report.errors += scan.findings.problems
        for file in scan.findings.orphans:
            report.warnings.append(f"{file}: belongs to no image")


def _describe_first_split(report: Report, anchors: np.ndarray | None, options: CheckOptions) -> list[str]:
    """Describe the objects of the first split that could be read, which is train if there is one."""
    split, dataset = next(iter(report.datasets.items()))
    if not dataset.is_trained().any():
        report.errors.append(f"the {split} split has no objects")
        return []
    sizes = dataset.box_sizes(options.imgsz)
    lines = describe_objects(report, dataset)
    lines += describe_boxes(report, sizes, options.imgsz)
    if advice := advice_on_tiles(dataset, options.imgsz):
        report.warnings.append(advice)
    if anchors is not None:
        lines.append(describe_anchors(report, dataset, options.imgsz, anchors, options.cfg))
    return lines
