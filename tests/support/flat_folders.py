"""Writes folders of labelled images that have no val split, and reads the names on each side of their split."""

from pathlib import Path

import numpy as np
from PIL import Image

from yolov3.data.reading.read import read_scoring_split, read_training_splits

SIDE = 48
OBJECT_SIDE = 12


def save_scene(path, seed, shift=0, label=0):
    """Save a background of its own for each seed, with one white square that `shift` moves to the right."""
    rng = np.random.default_rng(seed)
    background = Image.fromarray(rng.integers(0, 200, (6, 6, 3), np.uint8))
    pixels = np.array(background.resize((SIDE, SIDE), Image.Resampling.BILINEAR))
    left, top = rng.uniform(0, 1, 2) * (6, SIDE - OBJECT_SIDE) + (shift, 0)
    pixels[int(top) : int(top) + OBJECT_SIDE, int(left) : int(left) + OBJECT_SIDE] = 255
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    box = np.array([left + OBJECT_SIDE / 2, top + OBJECT_SIDE / 2, OBJECT_SIDE, OBJECT_SIDE]) / SIDE
    path.with_suffix(".txt").write_text(f"{label} {' '.join(map(str, box))}\n")
    return path


def save_scenes(folder, seeds):
    for seed in seeds:
        save_scene(folder / f"{seed}.png", seed)
    return folder


def save_copy(original, copy, side=SIDE, labelled=True):
    """Save a resized or re-encoded copy."""
    copy.parent.mkdir(parents=True, exist_ok=True)
    with Image.open(original) as image:
        resized = image.resize((side, side))
    resized.save(copy)
    if labelled:
        copy.with_suffix(".txt").write_text(original.with_suffix(".txt").read_text())
    return copy


def stems(dataset):
    return {Path(path).stem for path in dataset.paths}


def split_stems(data, **options):
    train, val = read_training_splits(data, **options)
    return stems(train), stems(val)


def scored_stems(data, *records, split="val"):
    return stems(read_scoring_split(data, split, records=records))
