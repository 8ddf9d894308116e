"""Datasets of large black images with white boxes."""

import numpy as np
from PIL import Image


def drawn(size, boxes):
    image = np.zeros((size[1], size[0], 3), np.uint8)
    for left, top, right, bottom in boxes:
        image[top:bottom, left:right] = 255
    return image


def scattered(size, seed, side=12, count=6, gap=0):
    """Return xyxy boxes that do not touch."""
    cell = 2 * side + gap
    columns, rows = size[0] // cell, size[1] // cell
    rng = np.random.default_rng(seed)
    corners = np.column_stack(np.divmod(rng.choice(columns * rows, count, replace=False), rows)) * cell
    corners += rng.integers(1, side, corners.shape)
    return np.hstack([corners, corners + side]).tolist()


def save_dataset(root, size, boxes_per_image):
    """Write the same images, apart from a mirror image, as train and as val."""
    for split, step in (("train", 1), ("val", -1)):
        for folder in ("images", "labels"):
            (root / folder / split).mkdir(parents=True)
        for index, boxes in enumerate(boxes_per_image):
            Image.fromarray(drawn(size, boxes)[::step]).save(root / "images" / split / f"{index}.png")
            lines = []
            for left, top, right, bottom in boxes:
                x, y = (left + right) / 2 / size[0], (top + bottom) / 2 / size[1]
                lines.append(f"0 {x} {y if step == 1 else 1 - y} {(right - left) / size[0]} {(bottom - top) / size[1]}")
            (root / "labels" / split / f"{index}.txt").write_text("\n".join(lines))
    (root / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [box]\n")
    return root / "data.yaml"
