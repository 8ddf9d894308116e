"""The datasets of one `--data`: giving them the same classes, and settling which of those each vouches for."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ...utils.class_lookup import merge_names
from ...utils.console import log
from ...utils.errors import InputError, as_input_error, first_few
from ..dataset import Dataset
from ..layout.class_names import with_ancestors
from ..layout.description import Description
from ..splitting.across import Signed
from ..splitting.signatures import Signatures, read_signatures
from .merging import rows_of, with_rows
from .scanning import Scan
from .vouching import unlabelled_classes

MAX_CLASSES_NAMED = 10


@dataclass
class Member:
    """One of several datasets."""

    source: str
    splits: dict[str, Dataset]  # those that could be read
    holds_out: bool  # whether it has no val split, so that some of its train images are held out
    families: list[list[int]] | None  # each class with its ancestors, if the dataset has `parents`
    has_names: bool  # False if its classes are only called by their numbers
    _signatures: dict[str, Signatures] = field(default_factory=dict)

    @classmethod
    def of(cls, description: Description, scans: Sequence[Scan]) -> "Member":
        """Make a member from its scans, of which at least one has images."""
        splits = {scan.split: scan.dataset for scan in scans if scan.dataset}
        first = next(scan for scan in scans if scan.dataset)
        return cls(str(description.source), splits, description.holds_out, first.families, first.has_names)

    @property
    def names(self) -> list[str]:
        return next(iter(self.splits.values())).names

    def signed(self, split: str) -> Signed:
        """Return a split with the signatures of its images, which are read once."""
        dataset = self.splits[split]
        if split not in self._signatures:
            self._signatures[split] = read_signatures(dataset.paths.tolist(), f"{self.source} {split}")
        return Signed(dataset, self._signatures[split])

    def vouched(self) -> np.ndarray:
        """Return (classes,) bool: those that the train split vouches for, or the first split if there is none."""
        dataset = self.splits.get("train") or next(iter(self.splits.values()))
        return dataset.labelled([0])[0]

    def labelled_classes(self) -> np.ndarray:
        """Return (classes,) bool: those that have a label in any split."""
        return np.any([dataset.images_per_class() for dataset in self.splits.values()], axis=0)

    def without_vouching_for(self, is_doubted: np.ndarray) -> "Member":
        splits = {split: dataset.without_vouching_for(is_doubted) for split, dataset in self.splits.items()}
        return replace(self, splits=splits)


def share_classes(members: Sequence[Member]) -> list[Member]:
    """Return the members with all their classes in every split. Each vouches only for what it labels in full."""
    _check_unnamed(members)
    names, positions = merge_names(member.names for member in members)
    families = _joined_families(members, positions, names)
    shared = []
    for member, new_index in zip(members, positions, strict=True):
        splits = {split: dataset.relabel(names, new_index) for split, dataset in member.splits.items()}
        if families:
            splits = {split: _with_ancestors(dataset, families) for split, dataset in splits.items()}
        shared.append(replace(member, splits=splits, families=families))

    is_labelled = np.logical_or.reduce([member.labelled_classes() for member in shared])
    shared = [_doubt_unlabelled(member, is_labelled) for member in shared]
    if families:
        shared = [_doubt_incomplete_parents(member, families, is_labelled) for member in shared]
    return shared


def report_classes(members: Sequence[Member]) -> None:
    """Say which classes each of the members from `share_classes` leaves to the others."""
    for member in members:
        vouched = member.vouched()
        if vouched.all():
            continue
        names = np.array(member.names)
        own = first_few(names[vouched].tolist(), MAX_CLASSES_NAMED) or "no class"
        others = first_few(names[~vouched].tolist(), MAX_CLASSES_NAMED)
        log.info(f"{member.source} labels {own}; its images may show unlabelled objects of {others}")


def _check_unnamed(members: Sequence[Member]) -> None:
    """A class's number does not say which class of another dataset it is."""
    unnamed = [member for member in members if not member.has_names]
    if len(unnamed) == len(members):
        log.warning("none of the datasets names its classes, so classes with the same number are taken to be the same")
        return
    for member in unnamed:
        for other in members:
            if other.has_names and not set(member.names) <= set(other.names):
                raise InputError(
                    f"{member.source}: has no class names, so its classes cannot be matched with those of "
                    f"{other.source} ({first_few(other.names)}). List them in a classes.txt, or under `names` in a YAML"
                )


def _joined_families(
    members: Sequence[Member], positions: Sequence[Sequence[int]], names: Sequence[str]
) -> list[list[int]] | None:
    """Return each class with the ancestors that any member gives it, or None if no member has `parents`."""
    parents: dict[str, list[str]] = {}
    for member, new_index in zip(members, positions, strict=True):
        for child, family in enumerate(member.families or []):
            for ancestor in family:
                if ancestor != child:
                    parents.setdefault(names[new_index[child]], []).append(names[new_index[ancestor]])
    if not parents:
        return None
    with as_input_error(" with ".join(member.source for member in members if member.families)):
        return with_ancestors(parents, names)


def _with_ancestors(dataset: Dataset, families: Sequence[Sequence[int]]) -> Dataset:
    return with_rows(dataset, rows_of(dataset), families)


def _doubt_unlabelled(member: Member, is_labelled: np.ndarray) -> Member:
    """Stop vouching for the classes that the member never labels, among those that any member does."""
    doubted = member.without_vouching_for(is_labelled & ~member.labelled_classes())
    if "train" in doubted.splits:
        train = doubted.splits["train"]
        others = [dataset for split, dataset in doubted.splits.items() if split != "train"]
        not_in_train, _ = unlabelled_classes(train, others)
        doubted.splits["train"] = train.without_vouching_for(is_labelled & not_in_train)
    return doubted


def _doubt_incomplete_parents(member: Member, families: Sequence[Sequence[int]], is_labelled: np.ndarray) -> Member:
    """A dataset whose only animals are its cats has not labelled the dogs, and so does not vouch for "animal".

    One that gives some objects only the parent class does: that is where it puts the other kinds.
    """
    has_unknown_child = np.zeros(len(families), bool)
    for child in np.flatnonzero(is_labelled & ~member.vouched()).tolist():
        has_unknown_child[families[child]] = True
    for dataset in member.splits.values():
        has_unknown_child[_most_specific_classes(dataset, families)] = False
    return member.without_vouching_for(has_unknown_child)


def _most_specific_classes(dataset: Dataset, families: Sequence[Sequence[int]]) -> list[int]:
    """Return the classes that some object has, without having any of their descendants."""
    classes_by_object = np.split(dataset.class_of_row(), np.flatnonzero(dataset.opens_object())[1:])
    specific: set[int] = set()
    for classes in {tuple(classes.tolist()) for classes in classes_by_object}:
        inherited = {ancestor for child in classes for ancestor in families[child] if ancestor != child}
        specific |= set(classes) - inherited
    return sorted(specific)
