"""The hyperparameters that the user gave through `--hyp`."""

from dataclasses import dataclass, field
from typing import Any

from ....data.hyp import WHOLE_RECIPE_KEYS, is_bundled_hyp, parse_hyp_values, read_hyp
from ....utils.errors import InputError
from ...options.base import flag
from ...options.train import TrainOptions

KEYS_WITH_A_FLAG = ("optimizer", "label_smoothing")


@dataclass(frozen=True)
class UserHyp:
    """A `recipe` that sets `lr0` replaces the adaptive one. `overrides` change single values and nothing else."""

    recipe: dict[str, Any] = field(default_factory=dict)  # from a file, or from a whole file's values in a dict
    overrides: dict[str, Any] = field(default_factory=dict)
    source: str = "--hyp"  # of `recipe`, for messages
    is_bundled: bool = False

    @classmethod
    def of(cls, options: TrainOptions) -> "UserHyp":
        file, texts = options.hyp_arguments
        overrides = single_values(options)
        for key in KEYS_WITH_A_FLAG:
            flagged = getattr(options, key)
            if flagged is not None and overrides.get(key, flagged) != flagged:
                raise InputError(f"{flag(key)} {flagged} contradicts {key}={overrides[key]} in --hyp; give one")
        if file:
            return cls(read_hyp(file), overrides, file, is_bundled_hyp(file))
        if overrides:
            return cls(overrides=overrides)
        return cls(recipe=parse_hyp_values(texts))

    @property
    def values(self) -> dict[str, Any]:
        return self.recipe | self.overrides

    @property
    def chosen_keys(self) -> set[str]:
        """The values that the user chose one by one, which those of a bundled file are not."""
        return set(self.overrides if self.is_bundled else self.values)


def single_values(options: TrainOptions) -> dict[str, Any]:
    """Return the values given as `key=value`, unless they stand for a whole hyp file."""
    file, texts = options.hyp_arguments
    if file is None and texts.keys() >= WHOLE_RECIPE_KEYS:
        return {}
    return parse_hyp_values(texts)
