"""From val.py's options to how boxes are suppressed and how thresholds are chosen."""

from dataclasses import replace

from ...data.dataset import Dataset
from ...utils.console import log
from ...utils.errors import InputError
from ...utils.metrics.thresholds import ThresholdRule
from ...utils.nms import Suppression
from ..backends.multi import DetectMultiBackend
from ..options.detect import DEFAULT_CONFIDENCE, DEFAULT_IOU, DEFAULT_MAX_DETECTIONS
from ..options.val import ValOptions
from .scoring import most_labels, validation_suppression


def scores_as_detect(options: ValOptions) -> bool:
    """Say whether the options ask for what detect would report, and not for the whole precision-recall curve."""
    has_target = options.min_precision is not None or options.min_recall is not None
    return options.sets_threshold or has_target or options.agnostic_nms or options.task == "speed"


def choose_suppression(options: ValOptions, backend: DetectMultiBackend, dataset: Dataset) -> Suppression:
    """Return validation's usual suppression or detect's, with whatever the user set."""
    suppression = replace(validation_suppression(dataset), conf=_confidence(options, backend, dataset))
    if scores_as_detect(options):
        suppression = replace(
            suppression,
            iou=DEFAULT_IOU,
            agnostic=options.agnostic_nms,
            labels="together" if backend.multi_label else "best",
            max_det=max(suppression.max_det, DEFAULT_MAX_DETECTIONS),
        )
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


def _confidence(options: ValOptions, backend: DetectMultiBackend, dataset: Dataset) -> float | list[float]:
    if options.task == "speed" and "conf_thres" not in options.given:
        return DEFAULT_CONFIDENCE
    if not isinstance(options.conf_thres, str):
        return options.conf_thres
    if backend.thresholds is None or len(backend.thresholds) != len(dataset.names):
        raise InputError(
            "--conf-thres auto needs one model with a threshold for each class that is scored, as train.py keeps in "
            "best.pt. Give a number instead"
        )
    return list(backend.thresholds)
