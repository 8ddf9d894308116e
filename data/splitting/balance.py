"""Which groups of images are held out: those of low rank, with the fewest changes that make the split usable."""

import numpy as np

from ..dataset import Dataset

# The number of labelled images that are held out is kept between these multiples of the number that is aimed at.
MIN_FACTOR = 0.5
MAX_FACTOR = 1.75
LAST_RESORT_SHARE = 0.5  # if the groups are too large for that, as with two videos


class Balancer:
    """Moves whole groups between train and val, and counts what each side has.

    Args:
        dataset: All the images.
        groups: (images,) each image's group, numbered from 0.
        ranks: (groups,) from 0 to 1. Groups of lower rank are held out first.
        is_held: (groups,) whether a group starts in val.
        is_movable: (groups,) whether it may change sides.
    """

    def __init__(
        self, dataset: Dataset, groups: np.ndarray, ranks: np.ndarray, is_held: np.ndarray, is_movable: np.ndarray
    ) -> None:
        self.is_held = is_held.copy()
        self.sizes = np.bincount(groups[dataset.has_objects()], minlength=len(ranks))  # in labelled images
        self.total = int(self.sizes.sum())
        self.held_total = int(self.sizes[is_held].sum())
        by_rank = np.argsort(ranks, kind="stable")
        is_candidate = is_movable & (self.sizes > 0)
        self.candidates: list[int] = by_rank[is_candidate[by_rank]].tolist()

        class_count = len(dataset.names)
        is_trained = dataset.is_trained()
        group_of_row = groups[dataset.image_of_row()[is_trained]]
        pairs = np.unique(group_of_row * class_count + dataset.class_of_row()[is_trained])
        group_of_pair, self._class_of_pair = np.divmod(pairs, class_count)
        self._first_pair = np.searchsorted(group_of_pair, np.arange(len(ranks) + 1))
        is_held_pair = is_held[group_of_pair]
        self.val_groups = np.bincount(self._class_of_pair[is_held_pair], minlength=class_count)  # per class
        self.train_groups = np.bincount(self._class_of_pair[~is_held_pair], minlength=class_count)

    def balance(self, share: float, keep_classes: bool) -> None:
        """Bring val near `share` of the labelled images. With `keep_classes`, every class keeps a group in train."""
        fewest = MIN_FACTOR * share * self.total
        most = MAX_FACTOR * share * self.total
        if keep_classes:
            self._release_untrained_classes()
        self._release_down_to(most)
        self._hold_unscored_classes(most)
        for limit in (most, LAST_RESORT_SHARE * self.total):
            for group in self.candidates:
                if self.held_total >= fewest:
                    return
                if self._can_hold(group, limit, keep_classes):
                    self._hold(group)

    def _release_untrained_classes(self) -> None:
        if not self.val_groups[self.train_groups == 0].any():
            return
        for group in reversed(self.candidates):
            if self.is_held[group] and not self.train_groups[self._classes(group)].all():
                self._release(group)

    def _release_down_to(self, limit: float) -> None:
        if self.held_total <= limit:
            return
        held = [group for group in reversed(self.candidates) if self.is_held[group]]
        for group in sorted(held, key=lambda group: -self.sizes[group]):
            if self.held_total > limit:
                self._release(group)

    def _hold_unscored_classes(self, limit: float) -> None:
        if self.val_groups[self.train_groups > 1].all():
            return
        for group in self.candidates:
            has_unscored_class = not self.val_groups[self._classes(group)].all()
            if has_unscored_class and self._can_hold(group, limit, keep_classes=True):
                self._hold(group)

    def _classes(self, group: int) -> np.ndarray:
        return self._class_of_pair[self._first_pair[group] : self._first_pair[group + 1]]

    def _can_hold(self, group: int, limit: float, keep_classes: bool) -> bool:
        if self.is_held[group] or self.held_total + self.sizes[group] > limit:
            return False
        is_last_of_a_class = (self.train_groups[self._classes(group)] == 1).any()
        return not (keep_classes and is_last_of_a_class)

    def _hold(self, group: int) -> None:
        self.is_held[group] = True
        self.held_total += self.sizes[group]
        self.val_groups[self._classes(group)] += 1
        self.train_groups[self._classes(group)] -= 1

    def _release(self, group: int) -> None:
        self.is_held[group] = False
        self.held_total -= self.sizes[group]
        self.val_groups[self._classes(group)] -= 1
        self.train_groups[self._classes(group)] += 1
