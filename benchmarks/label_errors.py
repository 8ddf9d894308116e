"""Measure how many planted label errors `val.py --task train --report` finds.

    python -m benchmarks.label_errors DATASET... --weights yolov5n.pt [--folder runs/label-errors]

In one copy of each dataset, 5% of the training labels get a wrong class. In another, 5% are deleted. Each copy gets one
fine-tuning run. Copies and runs that are already in the folder are used again, so a change to the suspects can be
measured without training.
"""

import argparse
import csv
import json
from pathlib import Path

import numpy as np

from yolov3 import read_dataset, train, val
from yolov3.data.formats.yolo import format_rows
from yolov3.utils.boxes import box_iou, xywh_to_xyxy
from yolov3.utils.columns import Label

CHANGED_SHARE = 0.05
SUSPECTS_PER_CHANGE = 1.5
MIN_IOU = 0.5
SUSPECT_KINDS = {"wrong": "wrong class", "deleted": "missing"}  # by the kind of noise
SEEDS = {"wrong": 5, "deleted": 7}


def plant_errors(dataset, noise):
    """Return the dataset's labels after the changes, which of them are kept, and the rows that were changed."""
    generator = np.random.default_rng(SEEDS[noise])
    labels = dataset.labels.copy()
    kept = np.ones(len(labels), bool)
    classes = np.flatnonzero(dataset.class_counts())
    changed = generator.choice(len(labels), round(CHANGED_SHARE * len(labels)), replace=False)
    for row in changed:
        if noise == "deleted":
            kept[row] = False
        else:
            others = classes[classes != labels[row, Label.CLASS]]
            labels[row, Label.CLASS] = generator.choice(others)
    return labels, kept, changed


def write_split(copy, split, dataset, labels, kept):
    """Write YOLO labels beside links to the images."""
    image_folder = copy / "images" / split
    label_folder = copy / "labels" / split
    image_folder.mkdir(parents=True)
    label_folder.mkdir(parents=True)
    for index, path in enumerate(map(Path, dataset.paths)):
        (image_folder / path.name).symlink_to(path.resolve())
        own = dataset.rows(index)
        rows = labels[own][kept[own]]
        text = format_rows(rows[:, Label.CLASS].astype(int), rows[:, Label.BOX], None)
        (label_folder / f"{path.stem}.txt").write_text(text)


def write_noisy_copy(data, noise, copy):
    """Write the copy, and return each change's image name and its cx, cy, w, h in pixels."""
    clean = read_dataset(data, "val")
    write_split(copy, "val", clean, clean.labels, np.ones(len(clean.labels), bool))
    dataset = read_dataset(data, "train")
    labels, kept, changed = plant_errors(dataset, noise)
    write_split(copy, "train", dataset, labels, kept)
    (copy / "data.yaml").write_text(f"train: images/train\nval: images/val\nnames: {json.dumps(dataset.names)}\n")

    changes = []
    for row, image in zip(changed, dataset.image_of_row()[changed], strict=True):
        box = labels[row, Label.BOX] * np.tile(dataset.sizes[image], 2)
        changes.append({"image": Path(dataset.paths[image]).name, "box": box.tolist()})
    return changes


def share_found(changes, suspects, kind):
    """Return the share of the changes that the first rows of suspects.csv point at, with the right kind."""
    boxes_by_image = {}
    for suspect in suspects[: int(SUSPECTS_PER_CHANGE * len(changes))]:
        if suspect["kind"] == kind:
            box = [float(suspect[edge]) for edge in ("x1", "y1", "x2", "y2")]
            boxes_by_image.setdefault(Path(suspect["image"]).name, []).append(box)

    found = 0
    for change in changes:
        suspected = np.reshape(boxes_by_image.get(change["image"], []), (-1, 4))
        changed = xywh_to_xyxy(np.array([change["box"]]))
        if (box_iou(changed, suspected) >= MIN_IOU).any():
            found += 1
    return found / len(changes)


def measure(data, noise, arguments):
    """Return one line of the result."""
    name = f"{data.parent.name if data.is_file() else data.name}-{noise}"
    copy = arguments.folder / "noise" / name
    record = copy.with_name(f"{name}.json")
    if not record.exists():
        record.write_text(json.dumps(write_noisy_copy(data, noise, copy)))
    changes = json.loads(record.read_text())

    runs = arguments.folder / "runs"
    best = runs / name / "weights" / "best.pt"
    if not best.exists():
        settings = {"weights": arguments.weights, "imgsz": arguments.imgsz, "epochs": arguments.epochs}
        train.run(data=copy / "data.yaml", project=runs, name=name, cache=True, noplots=True, **settings)

    metrics = val.run(
        weights=best, task="train", report=True, noplots=True, project=arguments.folder / "val", name=name
    )
    with open(metrics.folder / "suspects.csv", encoding="utf-8", newline="") as file:
        suspects = list(csv.DictReader(file))
    share = share_found(changes, suspects, SUSPECT_KINDS[noise])
    return f"{name}: {share:.1%} of {len(changes)} changed labels were found"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("datasets", nargs="+", type=Path)
    parser.add_argument("--weights", required=True, help="the weights to fine-tune")
    parser.add_argument("--folder", type=Path, default=Path("runs/label-errors"))
    parser.add_argument("--noise", nargs="+", choices=list(SUSPECT_KINDS), default=list(SUSPECT_KINDS))
    parser.add_argument("--imgsz", type=int, default=320)
    parser.add_argument("--epochs", type=int, default=10)
    arguments = parser.parse_args()
    lines = [measure(data, noise, arguments) for data in arguments.datasets for noise in arguments.noise]
    print("\n".join(lines))


if __name__ == "__main__":
    main()
