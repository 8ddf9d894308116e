"""A generated dataset of shapes, so that the whole product can be tried with no download."""

import shutil
import tempfile
from pathlib import Path

import cv2
import numpy as np

from ..utils.boxes import box_intersections, xyxy_to_xywh
from ..utils.files import cache_folder

SIDE = 128
NAMES = ("circle", "square", "triangle")


def _picture(rng: np.random.Generator) -> tuple[np.ndarray, list[str]]:
    """Return bright shapes on a dim mottled ground, and their label rows."""
    image = cv2.resize(rng.integers(0, 110, (5, 5, 3), np.uint8), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    boxes, rows = np.zeros((0, 4)), []
    for _ in range(8):
        radius = int(rng.integers(9, 24))
        x, y = rng.integers(radius, SIDE - radius - 1, 2).tolist()
        left, top, right, bottom = x - radius, y - radius, x + radius, y + radius
        box = np.array([[left, top, right + 1, bottom + 1]], float)
        if box_intersections(box, boxes).any():
            continue
        shape, colour = int(rng.integers(len(NAMES))), rng.integers(120, 256, 3).tolist()
        if NAMES[shape] == "circle":
            cv2.circle(image, (x, y), radius, colour, cv2.FILLED)
        elif NAMES[shape] == "square":
            cv2.rectangle(image, (left, top), (right, bottom), colour, cv2.FILLED)
        else:
            cv2.fillPoly(image, [np.array([[left, bottom], [right, bottom], [x, top]])], colour)
        boxes = np.concatenate([boxes, box])
        rows.append(" ".join([str(shape), *(f"{value:.6f}" for value in xyxy_to_xywh(box)[0] / SIDE)]))
    return image, rows


def write_shapes(folder: Path, train: int, val: int, seed: int = 0) -> Path:
    """Write a YOLO txt dataset with these numbers of images, and return its YAML."""
    rng = np.random.default_rng(seed)
    for split, count in (("train", train), ("val", val)):
        images, labels = folder / "images" / split, folder / "labels" / split
        images.mkdir(parents=True)
        labels.mkdir(parents=True)
        for index in range(count):
            image, rows = _picture(rng)
            (images / f"{index:04}.png").write_bytes(cv2.imencode(".png", image)[1].tobytes())
            (labels / f"{index:04}.txt").write_text("\n".join(rows) + "\n")
    (folder / "data.yaml").write_text(f"train: images/train\nval: images/val\nnames: [{', '.join(NAMES)}]\n")
    return folder / "data.yaml"


def demo_dataset() -> Path:
    """Return the demo's YAML in the cache folder, generating the dataset if it is not there."""
    folder = cache_folder() / "demo"
    if not (folder / "data.yaml").is_file():
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=folder.parent))
        write_shapes(draft, train=320, val=64)
        try:
            draft.rename(folder)
        except OSError:
            shutil.rmtree(draft)
            if not (folder / "data.yaml").is_file():  # otherwise another run got there first
                raise
    return folder / "data.yaml"
