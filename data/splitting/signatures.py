"""A hash and a thumbnail of each image file, by which its copies are found. Both are cached."""

import hashlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ...utils.console import progress
from ...utils.errors import InputError
from ...utils.process import usable_cores
from ..files.bulk import or_error
from ..files.scan_cache import Fields, cached
from ..images import DECODER_VERSION, decode_image
from ..pixels import MAX_BYTE

THUMBNAIL_SIDE = 16
DECODED_SIDE = 4 * THUMBNAIL_SIDE  # a JPEG is decoded no larger than it needs to be
MAX_THREADS = 16
HASH_BITS = 64


@dataclass(frozen=True)
class Signatures:
    hashes: np.ndarray  # (images,) uint64, of the file's bytes
    file_sizes: np.ndarray  # (images,) int64
    thumbnails: np.ndarray  # (images, 16, 16) uint8 grey, stretched from 0 to 255; all 0 for a flat or damaged image
    problems: dict[str, str]  # the path of each image that cannot be decoded, and the reason


def hash_bytes(data: bytes) -> int:
    """Return 64 bits that are the same on every machine and in every version, because checkpoints store them."""
    digest = hashlib.sha256(data).digest()
    return int.from_bytes(digest[: HASH_BITS // 8], "big")


def read_signatures(paths: Sequence[str], cache_name: str) -> Signatures:
    """Decode these images, unless the cache entry of this name is for the same files and they are unchanged."""
    fields = cached(f"signatures {cache_name}", paths, lambda: _read_all(paths), settings=DECODER_VERSION)
    return Signatures(**fields)


def _read_all(paths: Sequence[str]) -> Fields:
    hashes = np.zeros(len(paths), np.uint64)
    file_sizes = np.zeros(len(paths), np.int64)
    thumbnails = np.zeros((len(paths), THUMBNAIL_SIDE, THUMBNAIL_SIDE), np.uint8)
    problems = {}
    with ThreadPoolExecutor(min(usable_cores(), MAX_THREADS)) as pool:
        results = pool.map(or_error(_read_one), paths)
        for index, result in enumerate(progress(results, total=len(paths), desc="Comparing images")):
            if isinstance(result, InputError):
                problems[paths[index]] = str(result)
                hashes[index] = hash_bytes(os.fsencode(paths[index]))  # so that it is a copy of no other image
            else:
                hashes[index], file_sizes[index], thumbnails[index] = result
    return {"hashes": hashes, "file_sizes": file_sizes, "thumbnails": thumbnails, "problems": problems}


def _read_one(path: str) -> tuple[int, int, np.ndarray]:
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    pixels = decode_image(data, path, longest_side=DECODED_SIDE)
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)  # floats keep the faint trace of a tiny object
    thumbnail = cv2.resize(grey, (THUMBNAIL_SIDE, THUMBNAIL_SIDE), interpolation=cv2.INTER_AREA)
    contrast = max(float(np.ptp(thumbnail)), 1)
    stretched = (thumbnail - thumbnail.min()) * (MAX_BYTE / contrast)
    return hash_bytes(data), len(data), np.rint(stretched)
