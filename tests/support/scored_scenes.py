"""Labels and detections written by hand, and datasets for the colour finder."""

import json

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
