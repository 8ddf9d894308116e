"""Decode every image, to find the damage that a header hides, and the images that splits share."""

import numpy as np

from ...data.splitting.shared import find_copies, shared_images_warning
from ...data.splitting.signatures import Signatures, read_signatures
from .report import Report


def decode_images(report: Report, source: str) -> set[str]:
    """Add the damaged and the shared images to the report, and return the paths of the damaged ones."""
    signatures = {}
    damaged: dict[str, str] = {}
    for split, dataset in report.datasets.items():
        signatures[split] = read_signatures(dataset.paths.tolist(), f"{source} {split}")
        damaged |= signatures[split].problems
    report.errors += damaged.values()
    for split in ("val", "test"):
        if split in signatures and "train" in signatures:
            _add_shared_images(report, split, signatures)
    return set(damaged)


def _add_shared_images(report: Report, split: str, signatures: dict[str, Signatures]) -> None:
    train = report.datasets["train"]
    other = report.datasets[split]
    pairs = find_copies(train, other, signatures["train"], signatures[split])
    if not pairs:
        return
    report.shared_images += pairs
    report.warnings.append(shared_images_warning(len(pairs), split, len(other)))
    if not np.array_equal(train.paths, other.paths):
        for original, copy in pairs:
            report.warnings.append(f"{copy}: is a copy or near copy of {original}")
