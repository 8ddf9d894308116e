"""Turning off the augmentations that would merge classes, and saying so."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from ....data.dataset import Dataset
from ....data.hyp import Hyp
from ....data.loading.image_cache import Images
from ....utils.console import log
from ....utils.errors import counted
from .crops import sample_crops
from .probe import MergedPair, Probe


@dataclass(frozen=True)
class _Augmentation:
    name: str
    keys: tuple[str, ...]  # of `Hyp`
    weaker: tuple[float, ...]  # the factors to try on their values, in turn
    test: Callable[[Probe, Hyp], list[MergedPair]]

    def merged_pairs(self, probe: Probe, hyp: Hyp) -> list[MergedPair]:
        if not self.active_keys(hyp):
            return []
        return self.test(probe, hyp)

    def active_keys(self, hyp: Hyp) -> list[str]:
        return [key for key in self.keys if getattr(hyp, key) > 0]


def _test_fliplr(probe: Probe, _: Hyp) -> list[MergedPair]:
    return probe.merged_by_flip(probe.crops.flipped_left_right())


def _test_flipud(probe: Probe, _: Hyp) -> list[MergedPair]:
    return probe.merged_by_flip(probe.crops.flipped_up_down())


def _test_colour(probe: Probe, hyp: Hyp) -> list[MergedPair]:
    return probe.merged_by_jitter(probe.crops.recoloured(hyp.hsv_h, hyp.hsv_s, hyp.hsv_v))


def _test_zoom(probe: Probe, hyp: Hyp) -> list[MergedPair]:
    return probe.merged_by_jitter(probe.crops.zoomed(hyp.scale))


AUGMENTATIONS = (
    _Augmentation("Left-right flips", ("fliplr",), (0.0,), _test_fliplr),
    _Augmentation("Up-down flips", ("flipud",), (0.0,), _test_flipud),
    _Augmentation("Colour changes", ("hsv_h", "hsv_s", "hsv_v"), (0.25, 0.0), _test_colour),
    _Augmentation("Zooms", ("scale",), (0.25, 0.0), _test_zoom),
)


def keep_classes_apart(
    hyp: Hyp, user_keys: Collection[str], dataset: Dataset, images: Images, groups: Sequence[int]
) -> Hyp:
    """Return `hyp` without the augmentations that merge classes. Values in `user_keys` stay, and get a warning.

    `groups` has, for each class of `dataset`, the class that it is trained as. `images` has the dataset's pictures.
    """
    labelled_groups = {group for group, count in zip(groups, dataset.class_counts(), strict=True) if count}
    if len(labelled_groups) < 2:
        return hyp
    probe = Probe(sample_crops(dataset, images), groups)
    for augmentation in AUGMENTATIONS:
        hyp = _weakened_if_needed(augmentation, probe, hyp, user_keys, dataset.names)
    return hyp


def _weakened_if_needed(
    augmentation: _Augmentation, probe: Probe, hyp: Hyp, user_keys: Collection[str], names: list[str]
) -> Hyp:
    merged = augmentation.merged_pairs(probe, hyp)
    free_values = {key: getattr(hyp, key) for key in augmentation.active_keys(hyp) if key not in user_keys}
    if merged and free_values:
        finding = _describe(merged, names)
        for factor in augmentation.weaker:
            hyp = replace(hyp, **{key: value * factor for key, value in free_values.items()})
            merged = augmentation.merged_pairs(probe, hyp)
            if not merged:
                break
        log.info(f"{augmentation.name} would merge {finding}. So this run uses {_values(hyp, free_values)}")
    if merged:
        log.warning(
            f"{augmentation.name.lower()} merge {_describe(merged, names)}. The hyp file sets "
            f"{_values(hyp, augmentation.active_keys(hyp))}, and is obeyed. Remove that from it to keep them apart"
        )
    return hyp


def _describe(merged: list[MergedPair], names: list[str]) -> str:
    worst, *others = merged
    text = f"the classes {names[worst.first]!r} and {names[worst.second]!r}"
    text += f" (a test on their objects gets {worst.augmented_error:.0%} wrong instead of {worst.plain_error:.0%})"
    if others:
        text += f", and {counted(len(others), 'more pair')}"
    return text


def _values(hyp: Hyp, keys: Collection[str]) -> str:
    return ", ".join(f"{key} {getattr(hyp, key):.3g}" for key in keys)
