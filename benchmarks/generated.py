"""Datasets for timing: crops of the two sample photos that ultralytics ships, with random boxes."""

from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np

OBJECTS_AN_IMAGE = 7  # as in COCO


def write_photos(folder: Path, train: int, val: int, classes: int, size: tuple[int, int] = (640, 480)) -> Path:
    """Write a YOLO txt dataset, unless it is there already, and return its YAML."""
    folder = folder / f"photos-{train}-{val}-{classes}-{size[0]}"
    if folder.exists():
        return folder / "data.yaml"
    assets = Path(find_spec("ultralytics").origin).with_name("assets")
    photos, rng = [cv2.imread(str(assets / name)) for name in ("bus.jpg", "zidane.jpg")], np.random.default_rng(0)
    for split, count in (("train", train), ("val", val)):
        for kind in ("images", "labels"):
            (folder / kind / split).mkdir(parents=True)
        for index in range(count):
            left, top = rng.integers(160), rng.integers(230)
            crop = cv2.resize(photos[index % 2][top : top + 480, left : left + 640], size)
            cv2.imwrite(str(folder / "images" / split / f"{index}.jpg"), crop)
            sizes = np.exp(rng.uniform(np.log(0.03), np.log(0.6), (OBJECTS_AN_IMAGE, 2)))
            rows = np.column_stack(
                [rng.integers(classes, size=len(sizes)), rng.uniform(sizes / 2, 1 - sizes / 2), sizes]
            )
            np.savetxt(folder / "labels" / split / f"{index}.txt", rows, "%.6g")
    names = [f"thing{index}" for index in range(classes)]
    (folder / "data.yaml").write_text(f"path: {folder}\ntrain: images/train\nval: images/val\nnames: {names}\n")
    return folder / "data.yaml"
