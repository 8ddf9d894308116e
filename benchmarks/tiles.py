"""Print a Markdown table of AP and CPU time for whole images, for `--tile`, and for supervision's InferenceSlicer.

    python -m benchmarks.tiles --weights best.pt --data DATA

All rows run the same network with the same thresholds, on images that are already decoded, and share one scorer.
"""

import argparse
import time
from functools import partial

import numpy as np

from yolov3 import load, read_dataset
from yolov3.data.tiling import OVERLAP
from yolov3.engine.evaluation.scoring import truths_of, validation_suppression
from yolov3.engine.options.detect import DEFAULT_CONFIDENCE, DEFAULT_IOU
from yolov3.utils.console import log
from yolov3.utils.metrics.scores import score_detections
from yolov3.utils.optional import require
from yolov3.utils.process import reuse_freed_memory


def with_load(model, tile, image):
    model.tile = tile
    return model(image).xyxy[0].numpy()


def with_slicer(model, metric, image):
    """The slicer gets tiles of the same size and overlap, and batches of them, as `--tile` does."""
    supervision = require("supervision", "this benchmark")
    model.tile = False
    side = model.model.imgsz
    slicer = supervision.InferenceSlicer(
        lambda tiles: model(tiles).to_supervision(),
        slice_wh=side,
        overlap_wh=round(OVERLAP * side),
        iou_threshold=model.iou,
        overlap_metric=metric,
        batch_size=4,
    )
    found = slicer(image)
    return np.column_stack([found.xyxy, found.confidence, found.class_id]).astype(np.float32)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--weights", required=True, help="a checkpoint that was trained on the dataset with --tile")
    parser.add_argument("--data", required=True)
    arguments = parser.parse_args()
    reuse_freed_memory()

    dataset = read_dataset(arguments.data, "val")
    images = [record.image() for record in dataset]
    model = load(arguments.weights, "cpu")
    log.setLevel("ERROR")
    suppression = validation_suppression(dataset)
    methods = {
        "`--no-tile`": partial(with_load, model, False),
        "`--tile`": partial(with_load, model, True),
        "`InferenceSlicer`, merging by IoU, which is its default": partial(with_slicer, model, "IOU"),
        "`InferenceSlicer`, merging by intersection over the smaller box": partial(with_slicer, model, "IOS"),
    }
    print("| Method | AP | AP50 | CPU ms per image | The same at detect's thresholds |\n|---|---|---|---|---|")
    for title, method in methods.items():
        method(images[0])  # to warm up
        model.conf, model.iou, model.max_det = suppression.conf, suppression.iou, suppression.max_det
        detections, scoring_ms = timed(method, images)
        model.conf, model.iou = DEFAULT_CONFIDENCE, DEFAULT_IOU
        _, detecting_ms = timed(method, images)
        metrics = score_detections(truths_of(dataset), detections, dataset.names)
        print(f"| {title} | {metrics.ap:.3f} | {metrics.ap50:.3f} | {scoring_ms:.0f} | {detecting_ms:.0f} |")


def timed(method, images):
    start = time.process_time()
    detections = [method(image) for image in images]
    return detections, 1000 * (time.process_time() - start) / len(images)


if __name__ == "__main__":
    main()
