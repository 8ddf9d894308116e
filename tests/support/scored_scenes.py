"""Labels and detections written by hand, and datasets for the colour finder."""

import json

import hotcoco
import numpy as np
from colour_finder import scene
from PIL import Image

from yolov3.utils.metrics.truth import Truth

SIDE = 128


def truth(boxes, classes, crowd=(), difficult=(), areas=None):
    boxes, rows = np.array(boxes, float).reshape(-1, 4), np.arange(len(classes))
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1) if areas is None else np.array(areas, float)
    return Truth(boxes, np.array(classes, int), areas, np.isin(rows, crowd), np.isin(rows, difficult))


def found(*rows):
    return np.array(rows, np.float32).reshape(-1, 6)


def random_scenes(seed, model=0):
    """Return the labels of 30 images, in which objects stand far apart, and one model's imperfect detections."""
    scene, errors = np.random.default_rng(seed), np.random.default_rng([seed, model + 1])
    truths, detections = [], []
    for _ in range(30):
        boxes = np.array([[200.0 * n, 0, 200 * n + 40, 40] for n in range(6)])
        truths.append(truth(boxes[:5], scene.integers(3, size=5)))
        picked = errors.integers(6, size=9)
        classes = np.where(
            errors.random(9) < 0.75, np.append(truths[-1].classes, 0)[picked], errors.integers(3, size=9)
        )
        guesses = boxes[picked] + errors.normal(0, 4, (9, 4)) + errors.normal(0, 5, (9, 1))
        detections.append(found(*np.column_stack([guesses, errors.random(9), classes])))
    return truths, detections


def as_hotcoco(truths, detections):
    def entry(image, box, category):
        return {"image_id": image, "category_id": int(category), "bbox": [*box[:2], box[2] - box[0], box[3] - box[1]]}

    labels = [
        entry(image, box, category)
        for image, one in enumerate(truths)
        for box, category in zip(one.boxes.tolist(), one.classes, strict=True)
    ]
    results = [
        entry(image, row, row[5]) | {"score": row[4]} for image, rows in enumerate(detections) for row in rows.tolist()
    ]
    dataset = hotcoco.COCO(
        {
            "images": [{"id": image, "width": 0, "height": 0, "file_name": ""} for image in range(len(truths))],
            "categories": [{"id": index, "name": str(index)} for index in range(3)],
            "annotations": [label | {"id": n, "area": 1600, "iscrowd": 0} for n, label in enumerate(labels, 1)],
        }
    )
    evaluation = hotcoco.COCOeval(dataset, dataset.load_res(results), "bbox")
    evaluation.evaluate()
    return evaluation


def write_cells(root, splits, names=("red", "green", "blue"), side=SIDE):
    """Write a dataset from {split: {stem: [(column, row, colour or None, class or None), ...]}}.

    val's border shifts an image by half a cell, so the spots and labels are shifted too. They then lie on the
    colour finder's cells. Columns and rows run to side / 32 - 2.
    """
    for split, images in splits.items():
        (root / "labels" / split).mkdir(parents=True)
        (root / "images" / split).mkdir(parents=True)
        for stem, cells in images.items():
            spots = [(column, row, colour) for column, row, colour, _ in cells if colour]
            shifted = np.roll(scene(*spots, size=(side, side)), (16, 16), (0, 1))
            Image.fromarray(shifted).save(root / "images" / split / f"{stem}.png")
            rows = [
                f"{label} {(column + 1) * 32 / side} {(row + 1) * 32 / side} {32 / side} {32 / side}\n"
                for column, row, _, label in cells
                if label is not None
            ]
            (root / "labels" / split / f"{stem}.txt").write_text("".join(rows))
    entries = "".join(f"{split}: images/{split}\n" for split in splits)
    (root / "data.yaml").write_text(f"{entries}names: {json.dumps(list(names))}\n")
    return root / "data.yaml"
