"""Decode every image, to find the damage that a header hides, and the images that splits share."""

import hashlib
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from ...data.files.bulk import or_error
from ...data.images import read_image
from ...utils.console import progress
from ...utils.errors import InputError
from ...utils.process import usable_cores
from .report import Report

MAX_THREADS = 8


def decode_images(report: Report) -> set[str]:
    """Add the damaged and the shared images to the report, and return the paths of the damaged ones."""
    splits = {split: dataset.paths.tolist() for split, dataset in report.datasets.items()}
    paths = []
    for split_paths in splits.values():
        paths += split_paths
    paths = list(dict.fromkeys(paths))

    digests = {}
    damaged = set()
    with ThreadPoolExecutor(min(usable_cores(), MAX_THREADS)) as pool:
        results = pool.map(or_error(_pixel_digest), paths)
        for path, result in zip(paths, progress(results, total=len(paths), desc="Decoding images"), strict=True):
            if isinstance(result, InputError):
                report.errors.append(str(result))
                damaged.add(path)
            else:
                digests[path] = result
    for split in ("val", "test"):
        _add_shared_images(report, split, splits.get(split, []), splits.get("train", []), digests)
    return damaged


def _pixel_digest(path: str) -> bytes:
    pixels = read_image(path)
    digest = hashlib.sha256(pixels.data)
    digest.update(str(pixels.shape).encode())
    return digest.digest()


def _add_shared_images(
    report: Report, split: str, paths: Sequence[str], train_paths: Sequence[str], digests: Mapping[str, bytes]
) -> None:
    in_train = {digests[path]: path for path in train_paths if path in digests}
    pairs = [(in_train[digests[path]], path) for path in paths if digests.get(path) in in_train]
    if not pairs:
        return
    report.shared_images += pairs
    report.warnings.append(
        f"{len(pairs):,} of {len(paths):,} {split} images are also in train, so {split} scores will be too high"
    )
    if paths != train_paths:
        for original, copy in pairs:
            report.warnings.append(f"{copy}: is the same picture as {original}")
