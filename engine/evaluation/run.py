"""val.py's work: options to metrics and files."""

import json
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ...data.dataset import Dataset
from ...data.loading.image_cache import Images
from ...data.loading.scoring_loader import ScoringLoader
from ...data.reading.read import read_scoring_split
from ...utils.boxes import xyxy_to_xywh
from ...utils.console import log
from ...utils.errors import InputError
from ...utils.files import write_text
from ...utils.metrics.coco_ap import corner_and_size
from ...utils.metrics.scores import Metrics, format_table, score_detections
from ...utils.process import usable_cores
from ..backends.input_size import settle_input_size
from ..backends.multi import DetectMultiBackend
from ..classes import align_classes, as_one_class, select_classes
from ..detection.inference import Inference
from ..devices import CPU_BATCH_PIXELS, describe, explained_out_of_memory, select_device
from ..options.detect import DEFAULT_CONFIDENCE, DEFAULT_IOU
from ..options.val import ValOptions
from ..output_names import distinct
from ..runs import create_run_folder
from .scoring import VALIDATION, detect_batches, plot_validation, truths_of, write_metrics


@explained_out_of_memory()
def validate(options: ValOptions) -> Metrics:
    device = select_device(options.device)
    amp = "fp16" if options.half else options.amp
    backend = DetectMultiBackend(options.weights, device, data=options.data, amp=amp, cfg=options.cfg)
    dataset = _read_split(options, backend)
    imgsz = max(settle_input_size(options.imgsz, backend, backend.path))
    suppress = replace(VALIDATION, conf=options.conf_thres, iou=options.iou_thres, max_det=options.max_det)
    if options.task == "speed":
        suppress = replace(
            suppress,
            conf=suppress.conf if "conf_thres" in options.given else DEFAULT_CONFIDENCE,
            iou=suppress.iou if "iou_thres" in options.given else DEFAULT_IOU,
        )
    elif options.conf_thres > VALIDATION.min_conf:
        log.warning(f"--conf-thres above {VALIDATION.conf} cuts the precision-recall curve short, which lowers AP")
    backend.check_iou(suppress.iou)
    single_class = len(dataset.names) == 1 and len(backend.names) > 1
    inference = Inference(partial(backend.candidates, augment=options.augment), suppress, single_class)

    batch_size = options.batch_size
    if backend.device.type == "cpu":
        batch_size = min(batch_size, max(CPU_BATCH_PIXELS // imgsz**2, 1))
    threads = min(usable_cores() // 2, 8) if options.workers is None else options.workers
    loader = ScoringLoader(Images(dataset, imgsz), batch_size, backend.stride, threads, backend.input_size)
    log.info(f"Scoring {len(dataset):,} images at {imgsz} on {describe(backend.device, backend.dtype)}")
    started = time.perf_counter()
    found = detect_batches(loader, inference)
    milliseconds = (time.perf_counter() - started) * 1000 / len(dataset)

    detections = [found[index] for index in range(len(dataset))]
    metrics = score_detections(truths_of(dataset), detections, dataset.names)
    log.info(format_table(metrics, per_class=options.verbose or 1 < len(dataset.names) < 50))
    sizes = {"small": metrics.ap_small, "medium": metrics.ap_medium, "large": metrics.ap_large}
    log.info("AP by size: " + ", ".join(f"{size} {ap:.3f}" for size, ap in sizes.items() if ap is not None))
    log.info(f"{milliseconds:.1f} ms an image, with reading and suppression")

    folder = create_run_folder(options.project, options.name, options.exist_ok)
    write_metrics(folder, metrics, imgsz=imgsz, milliseconds_per_image=milliseconds)
    if options.save_json:
        write_text(
            folder / f"{Path(str(backend.path)).stem}_predictions.json", json.dumps(coco_results(dataset, detections))
        )
    if options.save_txt:
        _save_labels(folder / "labels", dataset, detections, options.save_conf)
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
    dataset = read_scoring_split(data, split, skip_bad, run.get("seed", 0))
    if run.get("classes") and set(run["classes"]) <= set(dataset.names):
        dataset = select_classes(dataset, run["classes"])
    if options.single_cls or run.get("single_cls"):
        dataset = as_one_class(dataset)
    else:
        dataset = align_classes(dataset, list(backend.names.values()))
    if not dataset.class_counts().any():
        raise InputError(f"{data}: the {split} split has no objects of the model's classes to score")
    return dataset


def coco_results(dataset: Dataset, detections: Sequence[np.ndarray]) -> list[dict[str, object]]:
    """Return COCO results, with a COCO dataset's own ids, or else file stems and class indices."""
    if dataset.image_ids is None:
        stems = _unique_stems(dataset)
        numbers = [int(stem) if stem.isascii() and stem.isdigit() else stem for stem in stems]
        image_ids = numbers if len(set(numbers)) == len(stems) else stems
    else:
        image_ids = dataset.image_ids.tolist()
    category_ids = dataset.category_ids or range(len(dataset.names))
    return [
        {"image_id": image_id, "category_id": category_ids[int(label)], "bbox": box, "score": round(score, 6)}
        for image_id, rows in zip(image_ids, detections, strict=True)
        for box, (score, label) in zip(corner_and_size(rows).tolist(), rows[:, 4:].tolist(), strict=True)
        if category_ids[int(label)] != -1
    ]


def _unique_stems(dataset: Dataset) -> list[str]:
    paths = [Path(path) for path in dataset.paths]
    return distinct([path.stem for path in paths], [path.parent.name for path in paths])


def _save_labels(folder: Path, dataset: Dataset, detections: Sequence[np.ndarray], with_confidence: bool) -> None:
    """Write `class cx cy w h [confidence]` rows, normalised, for every image."""
    folder.mkdir(exist_ok=True)
    for stem, size, rows in zip(_unique_stems(dataset), dataset.sizes, detections, strict=True):
        columns = [rows[:, 5:], xyxy_to_xywh(rows[:, :4]) / np.tile(size, 2), rows[:, 4 : 4 + with_confidence]]
        np.savetxt(folder / f"{stem}.txt", np.hstack(columns), ["%d"] + ["%.6f"] * (4 + with_confidence))
