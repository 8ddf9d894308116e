"""From val.py's options to how boxes are suppressed and how thresholds are chosen."""

from dataclasses import replace

from ...utils.console import log
from ...utils.errors import InputError
from ...utils.metrics.thresholds import ThresholdRule
from ...utils.nms import Suppression
from ..options.detect import DEFAULT_CONFIDENCE
from ..options.val import ValOptions
from ..thresholds import resolve_confidence
from .runner import Runner
from .scoring import detect_suppression, most_labels, validation_suppression


def scores_as_detect(options: ValOptions) -> bool:
    """Say whether the options ask for what detect would report, and not for the whole precision-recall curve."""
    return options.sets_threshold or options.has_target or options.agnostic_nms or options.task == "speed"


def choose_suppression(runner: Runner) -> Suppression:
    """Return validation's usual suppression or detect's, with whatever the user set."""
    options, dataset = runner.options, runner.dataset
    suppression = validation_suppression(dataset)
    if scores_as_detect(options):
        suppression = detect_suppression(dataset, runner.backend.multi_label)
    suppression = replace(suppression, conf=_confidence(runner), agnostic=options.agnostic_nms)
    if options.iou_thres is not None:
        suppression = replace(suppression, iou=options.iou_thres)
    if options.max_det is not None:
        suppression = replace(suppression, max_det=options.max_det)
        if options.max_det < most_labels(dataset):
            log.warning(f"--max-det {options.max_det} lowers the scores: an image has {most_labels(dataset):,} labels")
    return suppression


def threshold_rule(options: ValOptions, suppression: Suppression) -> ThresholdRule:
    """Return where precision and recall are measured."""
    if options.sets_threshold or options.task == "speed":
        return ThresholdRule(fixed=suppression.conf)
    return ThresholdRule(min_precision=options.min_precision, min_recall=options.min_recall)


def _confidence(runner: Runner) -> float | list[float]:
    options = runner.options
    if options.task == "speed" and "conf_thres" not in options.given:
        return DEFAULT_CONFIDENCE
    if runner.merges_classes and isinstance(options.conf_thres, str):
        raise InputError(
            f"--conf-thres {options.conf_thres} has a threshold per class, which --single-cls cannot use. Give a number"
        )
    names = list(runner.backend.names.values())
    return resolve_confidence(options.conf_thres, names, runner.backend.thresholds)
