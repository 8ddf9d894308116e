"""val.py's work: from options to metrics and files."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...data.dataset import Dataset
from ...data.reading.read import as_list, read_scoring_split
from ...data.splitting.record import SplitRecord
from ...utils.class_lookup import NO_CLASS, class_positions
from ...utils.console import log
from ...utils.errors import InputError, counted, first_few
from ...utils.metrics.scores import Metrics, score_detections
from ...utils.metrics.table import format_comparison, format_table
from ..backends.multi import DetectMultiBackend
from ..classes import align_classes, as_one_class, select_classes
from ..devices import describe, explained_out_of_memory, select_device
from ..options.val import LOWEST_CONFIDENCE, ValOptions
from ..runs import create_run_folder
from ..weights.locate import WeightsSource, is_darknet, locate_sources
from .comparing import Rival
from .runner import Runner
from .scoring import truths_of
from .settings import choose_suppression, scores_as_detect, threshold_rule
from .writers import plot_validation, write_coco_results, write_labels, write_metrics


@explained_out_of_memory()
def validate(options: ValOptions) -> Metrics:
    """Score the weights, print the scores, and write the run's folder."""
    backend = _open(options, options.weights, options.cfg)
    other = _open_rival(options, options.compare) if options.compare else None
    if not options.data:
        _use_training_data(options, backend)
    dataset = _read_split(options, backend, other)
    runner = Runner(options, backend, dataset, _is_single_class(options, backend))
    suppression = choose_suppression(runner)
    rival = Rival(runner, other) if other is not None else None

    device = describe(backend.device, backend.dtype)
    log.info(f"Scoring {counted(len(dataset), 'image')} at {runner.imgsz} on {device}")
    if scores_as_detect(options):
        log.info(f"Boxes are suppressed as in detect, at IoU {suppression.iou:g}")
    if options.sets_threshold and options.task != "speed":
        log.warning(f"--conf-thres above {LOWEST_CONFIDENCE} cuts the precision-recall curve short, which lowers AP")
    started = time.perf_counter()
    detections = runner.detect(suppression)
    milliseconds = (time.perf_counter() - started) * 1000 / len(dataset)

    metrics = score_detections(truths_of(dataset), detections, dataset.names, threshold_rule(options, suppression))
    _print_scores(options, metrics)
    log.info(f"{milliseconds:.1f} ms per image, with reading and suppression")
    if rival:
        comparison = rival.compare(detections)
        log.info(format_comparison(comparison, options.verbose))
        metrics = replace(metrics, comparison=comparison)

    folder = create_run_folder(options.project, options.name, options.exist_ok)
    write_metrics(folder, metrics, imgsz=runner.imgsz, milliseconds_per_image=milliseconds)
    _write_files(folder, runner, metrics, detections)
    if options.report:
        from .report.write import write_report  # loads Jinja

        write_report(folder, runner, metrics, detections, rival.runner if rival else None)
    log.info(f"Results are in {folder}")
    return replace(metrics, folder=folder, detections=dict(zip(dataset.paths.tolist(), detections, strict=True)))


def _open(options: ValOptions, weights: Sequence[WeightsSource], cfg: str | None) -> DetectMultiBackend:
    amp = "fp16" if options.half else options.amp
    data = options.data[0] if options.data else None  # it names the classes of weights that do not
    return DetectMultiBackend(
        weights, select_device(options.device), data=data, fuse=not options.plain_layers, amp=amp, cfg=cfg
    )


def _open_rival(options: ValOptions, weights: Sequence[WeightsSource]) -> DetectMultiBackend:
    """`--cfg` serves these weights too if they are Darknet's."""
    sources = locate_sources(weights)
    needs_cfg = any(isinstance(source, Path) and is_darknet(source) for source in sources)
    return _open(options, sources, options.cfg if needs_cfg else None)


def _is_single_class(options: ValOptions, backend: DetectMultiBackend) -> bool:
    return options.single_cls or all(run.get("single_cls") for run in backend.runs)


def _use_training_data(options: ValOptions, backend: DetectMultiBackend) -> None:
    """Point the options at the datasets that the model was trained on; for an ensemble, at those of all its members."""
    recorded = [str(data) for run in backend.runs for data in as_list(run.get("data") or [])]
    if not recorded:
        raise InputError(f"{backend.path} does not record its dataset. Give --data")
    options.data = list(dict.fromkeys(recorded))
    for data in options.data:
        if not Path(data).exists():
            trained = backend.path if len(backend.runs) == 1 else "a model of the ensemble"
            raise InputError(f"{trained} was trained on {data}, which is not there now. Give --data")
    log.info(f"Using {', '.join(options.data)}, which the model was trained on")
    options.skip_bad |= any(run.get("skip_bad") for run in backend.runs)


def _read_split(options: ValOptions, backend: DetectMultiBackend, other: DetectMultiBackend | None) -> Dataset:
    """Read the split as the model's training saw it, with its classes numbered as the model's.

    An image counts as held out only if the `other` model, which it is compared with, was not trained on it either.
    """
    data = options.data or []
    split = "val" if options.task == "speed" else options.task
    runs = backend.runs if other is None else [*backend.runs, *other.runs]
    records = [SplitRecord.from_run(member_run) for member_run in runs]
    dataset = read_scoring_split(data, split, options.skip_bad, records)

    positions = [class_positions(run.get("classes") or [], dataset.names) for run in backend.runs]
    trained_classes = [position for own in positions for position in own if position != NO_CLASS]
    if trained_classes and all(positions):  # every model was trained with --classes
        dataset = select_classes(dataset, trained_classes)
    if _is_single_class(options, backend):
        dataset = as_one_class(dataset)
    else:
        dataset = align_classes(dataset, list(backend.names.values()))
    if not dataset.class_counts().any():
        raise InputError(f"{' '.join(data)}: the {split} split has no objects of the model's classes to score")
    return dataset


def _write_files(folder: Path, runner: Runner, metrics: Metrics, detections: Sequence[np.ndarray]) -> None:
    options, dataset = runner.options, runner.dataset
    if options.save_json:
        if len(options.data or []) > 1 and (dataset.image_ids is None or dataset.category_ids is None):
            log.info("The datasets share no COCO ids. For results with a dataset's own ids, score it alone")
        write_coco_results(folder / f"{Path(runner.name).stem}_predictions.json", dataset, detections)
    if options.save_txt:
        write_labels(folder / "labels", dataset, detections, options.save_conf)
    if not options.noplots and options.task != "speed":
        plot_validation(folder, runner.loader(runner.imgsz), detections, metrics)


def _print_scores(options: ValOptions, metrics: Metrics) -> None:
    has_target = options.min_precision is not None or options.min_recall is not None
    log.info(format_table(metrics, verbose=options.verbose or has_target))
    by_size = {"small": metrics.ap_small, "medium": metrics.ap_medium, "large": metrics.ap_large}
    log.info("AP by size: " + ", ".join(f"{size} {ap:.3f}" for size, ap in by_size.items() if ap is not None))

    scored = metrics.scored_classes
    too_imprecise = [score.name for score in scored if score.precision < (options.min_precision or 0)]
    if too_imprecise:
        log.warning(
            f"no threshold gives a precision of {options.min_precision:g} for {first_few(too_imprecise, 10)}; "
            "the threshold there is 1, at which nothing is reported"
        )
    too_incomplete = [score.name for score in scored if score.recall < (options.min_recall or 0)]
    if too_incomplete:
        log.warning(
            f"no threshold gives a recall of {options.min_recall:g} for {first_few(too_incomplete, 10)}; "
            "the threshold there gives the highest recall"
        )
