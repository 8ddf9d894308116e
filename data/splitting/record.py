"""What a checkpoint knows of the images that its weights were trained on, and of those that were held out.

It holds three short hashes per image, and no path or name. Any one of them recognises the image:

- the hash of the file's bytes, if the file was moved or renamed;
- the hash of its boxes, if it was also resized or re-encoded;
- the hash of its name and its coarse appearance, if it kept its name while its pixels and labels were changed.

Checkpoints store these hashes, so the way to compute them must not change.
"""

import base64
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...utils.columns import Label
from ..dataset import Dataset
from .by_name import SplitByName
from .names import original_name
from .signatures import Signatures, hash_bytes

RUN_KEY = "split"  # of the record in a checkpoint's "run"
NO_KEY = 0
BOX_STEPS = 997  # per side of the image. It is a prime, so that round coordinates do not lie between two steps
APPEARANCE_SIDE = 4  # an image's appearance has one bit for each of 4x4 blocks: whether it is brighter than the mean
MAX_CHANGED_BITS = 2
MAX_GROUPS_WITH_THE_SAME_BOXES = 3  # boxes that occur more often, such as the whole image, identify nothing

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # of Fibonacci hashing
_HALF_BITS = np.uint64(32)
_LONG_KEY = np.dtype("<u8")
_SHORT_KEY = np.dtype("<u4")


class Key:
    """The columns of the (images, 3) uint64 keys."""

    BYTES = 0
    BOXES = 1
    NAME = 2
    COLUMNS = 3


class Sides(NamedTuple):
    """Two (images,) bool arrays. An image that is new to the weights is in neither."""

    trained: np.ndarray
    held_out: np.ndarray


@dataclass
class SplitRecord:
    """The record of a run and of the runs that its weights come from. A new one is that of untrained weights."""

    # The short keys of every image that any of the runs trained on, sorted.
    trained: np.ndarray = field(default_factory=lambda: np.zeros(0, _SHORT_KEY))
    # (images, 3) the keys of the images that the latest run held out.
    held_out: np.ndarray = field(default_factory=lambda: np.zeros((0, Key.COLUMNS), _LONG_KEY))
    # The short keys of the bytes of the images that earlier runs, or teachers, held out. They are sorted.
    reserved: np.ndarray = field(default_factory=lambda: np.zeros(0, _SHORT_KEY))
    has_unlabelled: bool = False  # whether some images in `trained` had no boxes to be recognised by
    # In place of all those, for a run that version 0.1.0 began.
    by_name: SplitByName | None = None
    # The split of such a run that the weights come from. Its images may never have been read since.
    ancestor: SplitByName | None = None

    @classmethod
    def from_run(cls, run: Mapping[str, Any]) -> "SplitRecord":
        """Read the record in the "run" of a checkpoint or an export. Weights of other libraries have none."""
        entry = run.get(RUN_KEY, {})
        if "seed" in entry:
            ranks = entry.get("sample_ranks", [])
            return cls(by_name=SplitByName(entry["seed"], run.get("samples", []), run.get("data"), ranks))
        trained = np.frombuffer(base64.b64decode(entry.get("trained", "")), _SHORT_KEY)
        held_out = np.frombuffer(base64.b64decode(entry.get("held_out", "")), _LONG_KEY)
        ancestor = None
        if "ancestor" in entry:
            ancestor = SplitByName(entry["ancestor"]["seed"], sample_ranks=entry["ancestor"]["sample_ranks"])
        reserved = np.frombuffer(base64.b64decode(entry.get("reserved", "")), _SHORT_KEY)
        has_unlabelled = entry.get("has_unlabelled", False)
        return cls(trained, held_out.reshape(-1, Key.COLUMNS), reserved, has_unlabelled, ancestor=ancestor)

    def to_entry(self) -> dict[str, Any]:
        """Return the plain data to store under `RUN_KEY`."""
        if self.by_name:
            return _entry_by_name(self.by_name)
        entry: dict[str, Any] = {
            "trained": base64.b64encode(self.trained.astype(_SHORT_KEY).tobytes()).decode(),
            "held_out": base64.b64encode(self.held_out.astype(_LONG_KEY).tobytes()).decode(),
            "reserved": base64.b64encode(self.reserved.astype(_SHORT_KEY).tobytes()).decode(),
            "has_unlabelled": self.has_unlabelled,
        }
        if self.ancestor:
            entry["ancestor"] = _entry_by_name(self.ancestor)
        return entry

    def for_export(self) -> "SplitRecord":
        """Return the small part that val.py needs. Its keys have no names, since a short name could be guessed."""
        held_out = self.held_out.copy()
        held_out[:, Key.NAME] = NO_KEY
        return SplitRecord(held_out=held_out, by_name=self.by_name, ancestor=self.ancestor)

    def add_run(self, trained: np.ndarray, held_out: np.ndarray | None = None) -> None:
        """Record the keys of the images that a run trains on, and the (images, 3) keys of those that it holds out."""
        self.add_trained(trained)
        self.reserve(self)
        self.held_out = self.held_out[:0] if held_out is None else held_out
        if self.by_name:
            self.ancestor = self.by_name.without_paths()
        self.by_name = None

    def add_trained(self, keys: np.ndarray) -> None:
        """Record the keys of further images that the latest run trains on."""
        self.trained = np.union1d(self.trained, _shortened(keys))

    def reserve(self, earlier: "SplitRecord") -> None:
        """Note the images that the `earlier` runs held out, so that their datasets can still be scored."""
        held_out = _shortened(earlier.held_out[:, Key.BYTES])
        self.reserved = np.unique(np.concatenate([self.reserved, earlier.reserved, held_out]))

    def is_reserved(self, hashes: np.ndarray) -> np.ndarray:
        """Return whether each of these hashes of files is that of an image that was held out, and never trained on."""
        return _is_among(hashes, self.reserved) & ~self.has_trained_on(hashes)

    def recognise(self, keys: np.ndarray) -> Sides:
        """Tell which images the record knows. If the evidence is equal, an image counts as trained on."""
        held_out = np.isin(keys[:, Key.BYTES], self.held_out[:, Key.BYTES])
        trained = ~held_out & self.has_trained_on(keys[:, Key.BYTES])

        unknown = np.flatnonzero(~held_out & ~trained)
        is_gone = ~np.isin(self.held_out[:, Key.BYTES], keys[:, Key.BYTES])
        trained[unknown] = _is_changed_copy(keys[unknown], self.trained)
        held_out[unknown] = _is_changed_copy(keys[unknown], _shortened(self.held_out[is_gone]))
        return Sides(trained, held_out & ~trained)

    def has_trained_on(self, keys: np.ndarray) -> np.ndarray:
        """Return whether each of these keys, of any one kind, is that of an image that was trained on."""
        return _is_among(keys, self.trained)


def image_keys(dataset: Dataset, signatures: Signatures, groups: np.ndarray) -> np.ndarray:
    """Return the (images, 3) keys of a dataset, given the group of near copies of each image."""
    keys = np.empty((len(dataset), Key.COLUMNS), np.uint64)
    keys[:, Key.BYTES] = signatures.hashes
    keys[:, Key.BOXES] = distinctive(box_keys(dataset), groups)
    names = [original_name(path) for path in dataset.paths.tolist()]
    name_hashes = np.array([hash_bytes(os.fsencode(name)) for name in names], np.uint64)
    keys[:, Key.NAME] = name_hashes ^ _appearance(signatures.thumbnails)
    return keys


def box_keys(dataset: Dataset) -> np.ndarray:
    """Return (images,) uint64 hashes of the boxes, whatever their order and classes. No image is read for this."""
    objects = dataset.opens_object()
    steps = np.rint(dataset.labels[objects, Label.BOX] * BOX_STEPS).astype(np.uint64)
    box_hashes = np.zeros(len(steps), np.uint64)
    for coordinate in steps.T:
        box_hashes = (box_hashes + coordinate) * _MULTIPLIER
        box_hashes ^= box_hashes >> _HALF_BITS
    keys = np.full(len(dataset), NO_KEY, np.uint64)
    np.add.at(keys, dataset.image_of_row()[objects], box_hashes)
    return keys


def distinctive(keys: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the keys of boxes without those that many images have, unless these are all in a few groups."""
    one_per_group, _ = np.unique(np.stack([keys, groups.astype(np.uint64)]), axis=1)
    values, counts = np.unique(one_per_group, return_counts=True)
    is_common = np.isin(keys, values[counts > MAX_GROUPS_WITH_THE_SAME_BOXES])
    return np.where(is_common, np.uint64(NO_KEY), keys)


def _entry_by_name(split: SplitByName) -> dict[str, Any]:
    return {"seed": split.seed, "sample_ranks": list(split.without_paths().sample_ranks)}


def _appearance(thumbnails: np.ndarray) -> np.ndarray:
    count, side, _ = thumbnails.shape
    block = side // APPEARANCE_SIDE
    by_block = thumbnails.reshape(count, APPEARANCE_SIDE, block, APPEARANCE_SIDE, block)
    brightness = by_block.sum(axis=(2, 4)).reshape(count, APPEARANCE_SIDE**2)
    is_bright = brightness > brightness.mean(axis=1, keepdims=True)
    bit_values = 2 ** np.arange(APPEARANCE_SIDE**2, dtype=np.uint64)
    return is_bright @ bit_values


def _shortened(keys: np.ndarray) -> np.ndarray:
    """Return the distinct short forms of these keys, sorted."""
    return np.unique(keys[keys != NO_KEY].astype(_SHORT_KEY))


def _is_among(keys: np.ndarray, known: np.ndarray) -> np.ndarray:
    short = keys.astype(_SHORT_KEY)
    return np.searchsorted(known, short, side="right") > np.searchsorted(known, short, side="left")


def _is_changed_copy(keys: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return whether each image has the boxes of a `known` image, or its name and nearly its appearance."""
    is_known = _is_among(keys[:, Key.BOXES], known)
    if len(keys) and len(known):
        for changed_bits in range(2 ** (APPEARANCE_SIDE**2)):
            if changed_bits.bit_count() <= MAX_CHANGED_BITS:
                is_known |= _is_among(keys[:, Key.NAME] ^ np.uint64(changed_bits), known)
    return is_known
