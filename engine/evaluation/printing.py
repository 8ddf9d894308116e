"""What val.py prints."""

import shlex
from pathlib import Path

from ...utils.console import log
from ...utils.errors import counted, first_few
from ...utils.metrics.scores import Metrics
from ...utils.metrics.table import format_table
from ...utils.nms import Suppression
from ..devices import describe
from ..options.val import LOWEST_CONFIDENCE, ValOptions
from .runner import Runner
from .settings import scores_as_detect

MAX_NAMED_CLASSES = 10


def print_settings(runner: Runner, suppression: Suppression) -> None:
    """Say what is about to be scored, and how."""
    options = runner.options
    images = counted(len(runner.dataset), "image")
    device = describe(runner.backend.device, runner.backend.dtype)
    log.info(f"Scoring {images} {runner.describe_size()} on {device}")
    if scores_as_detect(options):
        log.info(f"Boxes are suppressed as in detect, at IoU {suppression.iou:g}")
    if options.sets_threshold and options.task != "speed":
        log.warning(f"--conf-thres above {LOWEST_CONFIDENCE} cuts the precision-recall curve short, which lowers AP")


def print_scores(options: ValOptions, metrics: Metrics) -> None:
    """Print the table, and name the classes that miss their target."""
    log.info(format_table(metrics, verbose=options.verbose or options.has_target))
    by_size = {
        "small": metrics.ap_small,
        "medium": metrics.ap_medium,
        "large": metrics.ap_large,
    }
    known = [f"{size} {ap:.3f}" for size, ap in by_size.items() if ap is not None]
    log.info("AP by size: " + ", ".join(known))

    if options.min_precision is not None:
        precisions = {score.name: score.precision for score in metrics.scored_classes}
        consequence = "the threshold there is 1, at which nothing is reported"
        _warn_of_missed_target("precision", options.min_precision, precisions, consequence)
    if options.min_recall is not None:
        recalls = {score.name: score.recall for score in metrics.scored_classes}
        consequence = "the threshold there gives the highest recall"
        _warn_of_missed_target("recall", options.min_recall, recalls, consequence)


def _warn_of_missed_target(figure: str, target: float, by_class: dict[str, float], consequence: str) -> None:
    missing = [name for name, value in by_class.items() if value < target]
    if missing:
        names = first_few(missing, MAX_NAMED_CLASSES)
        log.warning(f"no threshold gives a {figure} of {target:g} for {names}; {consequence}")


def print_how_to_ship(options: ValOptions, thresholds_file: Path) -> None:
    """Give the flags with which detect.py suppresses as this run did."""
    flags = ["--conf-thres", str(thresholds_file)]
    if options.iou_thres is not None:
        flags += ["--iou-thres", f"{options.iou_thres:g}"]
    if options.agnostic_nms:
        flags.append("--agnostic-nms")
    log.info(f"To detect with these thresholds, give {shlex.join(flags)}")
