"""val.py's work: from options to metrics and files."""

import time
from functools import partial
from pathlib import Path

import numpy as np

from ...data.dataset import Dataset
from ...data.loading.image_cache import Images
from ...data.loading.scoring_loader import ScoringLoader
from ...data.reading.read import read_scoring_split
from ...data.splitting.record import SplitRecord
from ...utils.class_lookup import NO_CLASS, class_positions
from ...utils.console import log
from ...utils.errors import InputError, counted, first_few
from ...utils.metrics.scores import Metrics, score_detections
from ...utils.metrics.table import format_table
from ...utils.nms import Suppression
from ...utils.process import usable_cores
from ..backends.input_size import settle_input_size
from ..backends.multi import DetectMultiBackend
from ..classes import align_classes, as_one_class, select_classes
from ..detection.inference import Inference
from ..devices import CPU_BATCH_PIXELS, describe, explained_out_of_memory, select_device
from ..options.val import LOWEST_CONFIDENCE, ValOptions
from ..runs import create_run_folder
from .scoring import detect_batches, truths_of
from .settings import choose_suppression, scores_as_detect, threshold_rule
from .writers import plot_validation, write_coco_results, write_labels, write_metrics

MAX_DEFAULT_THREADS = 8


@explained_out_of_memory()
def validate(options: ValOptions) -> Metrics:
    """Score the weights, print the scores, and write the run's folder."""
    device = select_device(options.device)
    amp = "fp16" if options.half else options.amp
    backend = DetectMultiBackend(options.weights, device, data=options.data, amp=amp, cfg=options.cfg)
    dataset = _read_split(options, backend)
    suppression = choose_suppression(options, backend, dataset)
    backend.check_iou(suppression.iou)
    loader = _loader(options, backend, dataset)
    imgsz = loader.images.imgsz

    log.info(f"Scoring {counted(len(dataset), 'image')} at {imgsz} on {describe(backend.device, backend.dtype)}")
    if scores_as_detect(options):
        log.info(f"Boxes are suppressed as in detect, at IoU {suppression.iou:g}")
    if options.sets_threshold and options.task != "speed":
        log.warning(f"--conf-thres above {LOWEST_CONFIDENCE} cuts the precision-recall curve short, which lowers AP")
    started = time.perf_counter()
    detections = _detect(options, backend, loader, suppression)
    milliseconds = (time.perf_counter() - started) * 1000 / len(dataset)

    metrics = score_detections(truths_of(dataset), detections, dataset.names, threshold_rule(options, suppression))
    _print_scores(options, metrics)
    log.info(f"{milliseconds:.1f} ms per image, with reading and suppression")

    folder = create_run_folder(options.project, options.name, options.exist_ok)
    write_metrics(folder, metrics, imgsz=imgsz, milliseconds_per_image=milliseconds)
    if options.save_json:
        weights_name = Path(str(backend.path)).stem
        write_coco_results(folder / f"{weights_name}_predictions.json", dataset, detections)
    if options.save_txt:
        write_labels(folder / "labels", dataset, detections, options.save_conf)
    if not options.noplots and options.task != "speed":
        plot_validation(folder, loader, detections, metrics)
    log.info(f"Results are in {folder}")
    return metrics


def _read_split(options: ValOptions, backend: DetectMultiBackend) -> Dataset:
    """Read the split as the model's training saw it, with its classes numbered as the model's."""
    run = backend.run
    data = options.data or run.get("data")
    if not data:
        raise InputError(f"{backend.path} does not record its dataset. Give --data")
    if not options.data:
        if not Path(data).exists():
            raise InputError(f"{backend.path} was trained on {data}, which is not there now. Give --data")
        log.info(f"Using {data}, which the model was trained on")
    split = "val" if options.task == "speed" else options.task
    skip_bad = options.skip_bad or (not options.data and run.get("skip_bad", False))
    records = [SplitRecord.from_run(member_run) for member_run in backend.runs]
    dataset = read_scoring_split(data, split, skip_bad, records)

    positions = class_positions(run.get("classes") or [], dataset.names)
    trained_classes = [position for position in positions if position != NO_CLASS]
    if trained_classes:
        dataset = select_classes(dataset, trained_classes)
    if options.single_cls or run.get("single_cls"):
        dataset = as_one_class(dataset)
    else:
        dataset = align_classes(dataset, list(backend.names.values()))
    if not dataset.class_counts().any():
        raise InputError(f"{data}: the {split} split has no objects of the model's classes to score")
    return dataset


def _loader(options: ValOptions, backend: DetectMultiBackend, dataset: Dataset) -> ScoringLoader:
    imgsz = max(settle_input_size(options.imgsz, backend, backend.path))
    batch_size = options.batch_size
    if backend.device.type == "cpu":
        batch_size = min(batch_size, max(CPU_BATCH_PIXELS // imgsz**2, 1))
    threads = options.workers
    if threads is None:
        threads = min(usable_cores() // 2, MAX_DEFAULT_THREADS)
    return ScoringLoader(Images(dataset, imgsz), batch_size, backend.stride, threads, backend.input_size)


def _detect(
    options: ValOptions, backend: DetectMultiBackend, loader: ScoringLoader, suppression: Suppression
) -> list[np.ndarray]:
    """Return each image's (n, 6) detections."""
    dataset = loader.images.dataset
    single_class = len(dataset.names) == 1 and len(backend.names) > 1
    inference = Inference(partial(backend.candidates, augment=options.augment), suppression, single_class)
    found = detect_batches(loader, inference)
    return [found[index] for index in range(len(dataset))]


def _print_scores(options: ValOptions, metrics: Metrics) -> None:
    has_target = options.min_precision is not None or options.min_recall is not None
    log.info(format_table(metrics, verbose=options.verbose or has_target))
    by_size = {"small": metrics.ap_small, "medium": metrics.ap_medium, "large": metrics.ap_large}
    log.info("AP by size: " + ", ".join(f"{size} {ap:.3f}" for size, ap in by_size.items() if ap is not None))

    scored = metrics.scored_classes
    too_imprecise = [score.name for score in scored if score.precision < (options.min_precision or 0)]
    if too_imprecise:
        log.warning(
            f"no threshold gives a precision of {options.min_precision:g} for {first_few(too_imprecise, 10)}. "
            "The threshold there is 1, at which nothing is reported"
        )
    too_incomplete = [score.name for score in scored if score.recall < (options.min_recall or 0)]
    if too_incomplete:
        log.warning(
            f"no threshold gives a recall of {options.min_recall:g} for {first_few(too_incomplete, 10)}. "
            "The threshold there gives the highest recall"
        )
