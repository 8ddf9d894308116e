"""One train and one val split from several datasets, with no image of one's val in another's train."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from ...utils.console import log
from ...utils.errors import InputError, counted
from ..dataset import Dataset
from ..splitting.across import has_copy
from ..splitting.holdout import hold_out_for_scoring, hold_out_for_training
from ..splitting.record import SplitRecord, box_keys
from ..splitting.shared import warn_of_leaks, warn_of_seen_images
from .members import Member
from .same_images import join_once


class Sides(NamedTuple):
    """The parts of each split, before images are held out."""

    train: list[Dataset]
    val: list[Dataset]
    undecided: Dataset | None  # the images of the datasets that have no val split
    moved_to_train: np.ndarray  # the hashes of such images that went to train, because a train split has them


def choose_sides(members: Sequence[Member]) -> Sides:
    """Put each image on the side where a dataset's own splits have it. If they disagree, it stays out of train."""
    divided = [member for member in members if not member.holds_out]
    train = [without_leaks(member, members) for member in divided if "train" in member.splits]
    val = splits_named("val", divided)
    undecided = []
    moved_to_train = [np.zeros(0, np.uint64)]
    for member in members:
        if not member.holds_out:
            continue
        dataset = member.splits["train"]
        is_leaked = leaked_images(member, members)
        is_val = _is_in(member, "val", divided)
        is_train = _is_in(member, "train", divided) & ~is_leaked
        if is_leaked.any():
            log.warning(leak_warning(member, is_leaked))
        if is_train.any():
            moved_to_train.append(member.signed("train").signatures.hashes[is_train])
        train.append(dataset.take(np.flatnonzero(is_train)))
        val.append(dataset.take(np.flatnonzero(is_val)))
        undecided.append(dataset.take(np.flatnonzero(~is_train & ~is_val & ~is_leaked)))
    return Sides(train, val, join_parts(undecided), np.concatenate(moved_to_train))


def without_leaks(member: Member, members: Sequence[Member]) -> Dataset:
    """Return a member's train split without the images that another member has in val or test."""
    is_leaked = leaked_images(member, members)
    if is_leaked.any():
        log.warning(leak_warning(member, is_leaked))
    return member.splits["train"].take(np.flatnonzero(~is_leaked))


def training_splits(members: Sequence[Member], record: SplitRecord, resuming: bool) -> tuple[Dataset, Dataset]:
    """Return (train, val), and add them to `record`. The datasets that have no val split hold images out together."""
    for member in members:
        if {"train", "val"} <= member.splits.keys():
            warn_of_leaks(member.splits["train"], member.splits["val"], member.source, record)
    sides = choose_sides(members)
    trained = np.concatenate([sides.moved_to_train, *map(box_keys, sides.train)])
    if sides.undecided:
        is_held_out = hold_out_for_training(sides.undecided, _undivided_sources(members), record, resuming)
        _divide(sides, sides.undecided, is_held_out)
        record.add_trained(trained)
    else:
        record.add_run(trained)
    return _joined(sides.train, "train", members), _joined(sides.val, "val", members)


def scoring_split(members: Sequence[Member], split: str, records: Sequence[SplitRecord]) -> Dataset:
    """Return a split as the runs of `records` saw it. An image counts as held out if it is so for all of them."""
    if split != "train":
        for record, dataset in product(records, splits_named(split, members)):
            warn_of_seen_images(dataset, split, record)
    if split == "test" or not any(member.holds_out for member in members):
        return own_split(members, split)
    sides = choose_sides(members)
    if sides.undecided:
        is_held_out = np.ones(len(sides.undecided), bool)
        for record in records:
            # An export does not know its training images, so alone it is scored only on those that it held out.
            in_new_datasets = len(records) > 1 or len(record.trained) > 0
            is_held_out &= _held_out_by(record, sides.undecided, members, in_new_datasets)
        _divide(sides, sides.undecided, is_held_out)
    return _joined(sides.train if split == "train" else sides.val, split, members)


def own_split(members: Sequence[Member], split: str) -> Dataset:
    """Join the datasets' own splits of this name. No image is held out."""
    parts = []
    for member in members:
        if split not in member.splits:
            log.info(f"{member.source} has no {split} split")
        elif split == "train":
            parts.append(without_leaks(member, members))
        else:
            parts.append(member.splits[split])
    return _joined(parts, split, members)


def leaked_images(member: Member, members: Sequence[Member]) -> np.ndarray:
    """Return (images,) bool over a member's train split: whether another member keeps the image for val or test.

    An image that the other member trains on as well is not kept out of training by it.
    """
    is_leaked = np.zeros(len(member.splits["train"]), bool)
    for other in members:
        if other is not member:
            is_scored = _is_in(member, "val", [other]) | _is_in(member, "test", [other])
            if is_scored.any():
                is_leaked |= is_scored & ~_is_in(member, "train", [other])
    return is_leaked


def leak_warning(member: Member, is_leaked: np.ndarray) -> str:
    example = member.splits["train"].paths[is_leaked][0]
    return (
        f"{member.source}: not training on {counted(int(is_leaked.sum()), 'image')} that another dataset has in its "
        f"val or test split, such as {example}"
    )


def splits_named(split: str, members: Sequence[Member]) -> list[Dataset]:
    return [member.splits[split] for member in members if split in member.splits]


def join_parts(parts: Sequence[Dataset]) -> Dataset | None:
    """Join the parts that have images, or return None if there are none."""
    filled = [part for part in parts if len(part)]
    return join_once(filled) if filled else None


def _is_in(member: Member, split: str, others: Sequence[Member]) -> np.ndarray:
    """Return (images,) bool over a member's train split: whether this split of any of the others has a copy."""
    is_found = np.zeros(len(member.splits["train"]), bool)
    for other in others:
        if split in other.splits:
            is_found |= has_copy(member.signed("train"), other.signed(split))
    return is_found


def _undivided_sources(members: Sequence[Member]) -> str:
    return ", ".join(member.source for member in members if member.holds_out)


def _held_out_by(record: SplitRecord, images: Dataset, members: Sequence[Member], in_new_datasets: bool) -> np.ndarray:
    """Return (images,) bool: those that a run held out and, `in_new_datasets`, those that it would."""
    is_held_out = hold_out_for_scoring(images, _undivided_sources(members), record).copy()
    for member in members:
        if in_new_datasets and member.holds_out:
            own = np.flatnonzero(np.isin(images.paths, member.splits["train"].paths))
            if len(own) and not is_held_out[own].any():
                is_held_out[own] = hold_out_for_scoring(images.take(own), member.source, record)
    return is_held_out


def _divide(sides: Sides, images: Dataset, is_held_out: np.ndarray) -> None:
    sides.train.append(images.take(np.flatnonzero(~is_held_out)))
    sides.val.append(images.take(np.flatnonzero(is_held_out)))
    log.info(f"{is_held_out.sum():,} of the {len(images):,} images that have no val split are held out")


def _joined(parts: Sequence[Dataset], split: str, members: Sequence[Member]) -> Dataset:
    joined = join_parts(parts)
    if joined is None:
        raise InputError(f"{', '.join(member.source for member in members)}: together they have no {split} images")
    return joined
