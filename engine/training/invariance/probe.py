"""Finding the classes that an augmentation makes impossible to tell apart.

The probe is kernel ridge regression on two classes at a time. It needs no training loop, and its leave-one-out errors
have a closed form. It need not classify well, only measurably worse under the augmentation than without it.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import torch
from torch import Tensor

from .crops import Crops, Features

RIVALS = 3  # each class is compared with this many of the classes most like it
MIN_OBJECTS = 4  # per class
RIDGE = 0.1
MIN_ERROR_RISE = 0.125
LOOKALIKE_ERROR = 0.25  # classes that are confused this often may differ only in where they are, as left and right do
FALSE_ALARM_RATE = 0.02  # over all the pairs
MIN_DISTANCE = 1e-3  # features that differ by less are rounding noise

Pair = tuple[int, int]  # columns of `Crops.classes`


class MergedPair(NamedTuple):
    first: int  # class indices in the dataset
    second: int
    plain_error: float  # the share of their objects that the probe gets wrong
    augmented_error: float


class _Classifier:
    """Kernel ridge regression on the `rows` of `features`, whose `labels` are 1 or -1."""

    def __init__(self, features: Features, rows: Tensor, labels: Tensor, use_places: bool) -> None:
        self.rows = rows
        self.labels = labels
        self.use_places = use_places
        self._means = [feature.mean(0) for feature in self._chosen(features)]
        self._known = self._centred(features)
        distances = [torch.cdist(feature, feature) for feature in self._known]
        self._bandwidths = [distance.mean().clamp(min=MIN_DISTANCE) for distance in distances]
        self._inverse = torch.linalg.inv(self._kernel(distances) + RIDGE * torch.eye(len(rows)))
        self._coefficients = self._inverse @ labels
        self._residuals = self._coefficients / self._inverse.diagonal()
        self.errors = (labels - self._residuals) * labels <= 0  # (n,) bool, each from a fit to all the other objects

    def errors_on(self, changed: Features) -> Tensor:
        """Return (n,) bool: which objects it gets wrong once they are changed, each from a fit to all the others."""
        distances = [torch.cdist(new, known) for new, known in zip(self._centred(changed), self._known, strict=True)]
        coefficients = self._coefficients - self._residuals[:, None] * self._inverse  # row i is without object i
        predictions = (self._kernel(distances) * coefficients).sum(1)
        return predictions * self.labels <= 0

    def _chosen(self, features: Features) -> list[Tensor]:
        chosen = [features.edges, features.colours, features.sizes]
        if self.use_places:
            chosen.append(features.places)
        return [feature[self.rows] for feature in chosen]

    def _centred(self, features: Features) -> list[Tensor]:
        """Small numbers keep cdist's rounding errors small."""
        return [feature - mean for feature, mean in zip(self._chosen(features), self._means, strict=True)]

    def _kernel(self, distances: list[Tensor]) -> Tensor:
        kernel = torch.zeros_like(distances[0])
        for distance, bandwidth in zip(distances, self._bandwidths, strict=True):
            kernel += torch.exp(distance / -bandwidth)
        return kernel


class Probe:
    """Tests augmentations on `crops`. Two of its classes need telling apart unless their `groups` are equal."""

    def __init__(self, crops: Crops, groups: Sequence[int]) -> None:
        self.crops = crops
        self._plain = crops.features()
        self._classifiers: dict[Pair, _Classifier] = {}

        has_class = crops.classes.float()
        shared_objects = has_class.T @ has_class
        exclusive_objects = shared_objects.diagonal() - shared_objects
        enough = torch.minimum(exclusive_objects, exclusive_objects.T) >= MIN_OBJECTS
        own_groups = torch.tensor(groups)
        self._comparable = enough & (own_groups[:, None] != own_groups)

    def merged_by_flip(self, flipped: Crops, other_probes: int = 0) -> list[MergedPair]:
        """Return the pairs that a flip exchanges: a classifier beats chance on them, and loses to it once flipped.

        One that is fitted to flipped objects too would not do. It finds the pixel by which boxes are often off-centre.
        `other_probes` is how many more tests share the allowance for a false alarm.
        """
        features = flipped.features()
        pairs = self._similar_pairs(features)
        tests = len(pairs) + other_probes
        merged = []
        for pair in pairs:
            classifier = self._plain_classifier(pair)
            errors = classifier.errors_on(features)
            better_than_chance = _is_significant(~classifier.errors, classifier.errors, tests)
            worse_when_flipped = _is_significant(errors, ~errors, tests)
            if better_than_chance and worse_when_flipped:
                merged.append(self._describe(pair, errors))
        return _worst_first(merged)

    def merged_by_jitter(self, jittered: Crops) -> list[MergedPair]:
        """Return the pairs that overlap after a random change: even a classifier fitted to the result gets worse."""
        features = jittered.features()
        pairs = self._similar_pairs(self._plain)
        merged = []
        for pair in pairs:
            classifier = self._plain_classifier(pair)
            errors = _Classifier(features, classifier.rows, classifier.labels, classifier.use_places).errors
            if _have_risen(classifier.errors, errors, len(pairs)):
                merged.append(self._describe(pair, errors))
        return _worst_first(merged)

    def _similar_pairs(self, changed: Features) -> list[Pair]:
        """Pair each class with those whose average object looks most like its own average `changed` object."""
        members = self.crops.classes.T.float()
        averaging = members / members.sum(1, keepdim=True)
        distances = torch.zeros(len(members), len(members))
        for plain, new in zip(self._plain, changed, strict=True):
            spread = plain.var(0).sum().sqrt().clamp(min=MIN_DISTANCE)
            distances += torch.cdist(averaging @ new, averaging @ plain) / spread
        distances[~self._comparable] = math.inf

        pairs = set()
        nearest = distances.argsort(dim=1, stable=True)[:, :RIVALS]
        for column, rivals in enumerate(nearest.tolist()):
            for rival in rivals:
                if self._comparable[column, rival]:
                    pairs.add((min(column, rival), max(column, rival)))
        return sorted(pairs)

    def _plain_classifier(self, pair: Pair) -> _Classifier:
        """Fit to equally many objects that have only the one class and only the other."""
        if pair not in self._classifiers:
            has_first, has_second = self.crops.classes[:, pair].unbind(1)
            first_rows = (has_first & ~has_second).nonzero().flatten()
            second_rows = (has_second & ~has_first).nonzero().flatten()
            count = min(len(first_rows), len(second_rows))
            rows = torch.cat([_evenly_spaced(first_rows, count), _evenly_spaced(second_rows, count)])
            labels = torch.tensor([1.0, -1.0]).repeat_interleave(count)
            classifier = _Classifier(self._plain, rows, labels, use_places=False)
            if classifier.errors.float().mean() >= LOOKALIKE_ERROR:
                classifier = _Classifier(self._plain, rows, labels, use_places=True)
            self._classifiers[pair] = classifier
        return self._classifiers[pair]

    def _describe(self, pair: Pair, errors: Tensor) -> MergedPair:
        first, second = (self.crops.class_indices[column] for column in pair)
        plain_errors = self._plain_classifier(pair).errors
        return MergedPair(first, second, plain_errors.float().mean().item(), errors.float().mean().item())


def _evenly_spaced(rows: Tensor, count: int) -> Tensor:
    return rows[torch.arange(count) * len(rows) // count]


def _worst_first(pairs: list[MergedPair]) -> list[MergedPair]:
    return sorted(pairs, key=lambda pair: pair.plain_error - pair.augmented_error)


def _have_risen(plain_errors: Tensor, augmented_errors: Tensor, tests: int) -> bool:
    """Say whether the errors rise by enough to matter, and by more than chance (McNemar's test)."""
    newly_wrong = augmented_errors & ~plain_errors
    newly_right = plain_errors & ~augmented_errors
    rise = newly_wrong.float().mean() - newly_right.float().mean()
    return bool(rise >= MIN_ERROR_RISE) and _is_significant(newly_wrong, newly_right, tests)


def _is_significant(evidence_for: Tensor, evidence_against: Tensor, tests: int) -> bool:
    """Say whether the first of two bool tensors is true more often than chance would make it in one of `tests`."""
    votes_for = int(evidence_for.sum())
    votes_against = int(evidence_against.sum())
    if votes_for <= votes_against:
        return False
    deviations = (votes_for - votes_against) / math.sqrt(votes_for + votes_against)
    return NormalDist().cdf(-deviations) < FALSE_ALARM_RATE / tests
