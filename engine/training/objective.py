"""The named terms of the training loss. Running means, the progress bar, results.csv and the plots follow the names.

A new term is one `Objective`, added to `Setup.objectives`.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from ...utils.loss import ComputeLoss, Matches


class ForwardPass(NamedTuple):
    """A batch, and what the network made of it."""

    images: Tensor  # (batch, 3, height, width) in 0..1
    matches: Matches
    objectness: Sequence[Tensor]  # per scale: (cells, anchors) logits
    matched: Tensor  # (matched cells, anchors, 5 + nc) logits


class Objective(Protocol):
    """One or more loss terms. It runs in training and in validation, and must not wait for the device."""

    @property
    def names(self) -> Sequence[str]:
        """The terms' short names. A term `box` is reported as `train/box_loss` and `val/box_loss`."""

    def __call__(self, forward: ForwardPass) -> dict[str, Tensor]:
        """Return each term by name: an fp32 scalar that is a mean over the batch, with its gain applied."""


class DetectionObjective:
    """The box, objectness and class terms of `ComputeLoss`."""

    names = ComputeLoss.TERMS

    def __init__(self, loss: ComputeLoss, compile: bool = False) -> None:
        self._terms = torch.compile(loss.terms) if compile else loss.terms

    def __call__(self, forward: ForwardPass) -> dict[str, Tensor]:
        return self._terms(forward.objectness, forward.matched, forward.matches)


class Criterion:
    """All the objectives of a run: detection first, then any others."""

    def __init__(self, loss: ComputeLoss, others: Sequence[Objective] = (), compile: bool = False) -> None:
        self.objectives: list[Objective] = [DetectionObjective(loss, compile), *others]
        self.names = [name for objective in self.objectives for name in objective.names]
        if len(set(self.names)) < len(self.names):
            raise ValueError(f"each loss term needs a name of its own, but the names are {self.names}")

    def __call__(self, forward: ForwardPass) -> Tensor:
        """Return the terms, (len(names),), in the order of `names`."""
        terms: dict[str, Tensor] = {}
        for objective in self.objectives:
            terms.update(objective(forward))
        return torch.stack([terms[name] for name in self.names])


class RunningLosses:
    """The sum of each term over an epoch's batches, kept on the device. A batch with a non-finite term is left out."""

    def __init__(self, names: Sequence[str], device: torch.device) -> None:
        self.names = list(names)
        self.totals = torch.zeros(len(names) + 1, device=device)  # the sums, then the number of batches

    def add(self, terms: Tensor) -> None:
        terms_and_count = torch.nn.functional.pad(terms.detach(), (0, 1), value=1)
        self.totals += torch.where(terms.isfinite().all(), terms_and_count, 0)

    def reset(self) -> None:
        self.totals.zero_()

    def means(self, totals: Tensor | None = None) -> dict[str, float]:
        """Return each term's mean, or nothing if no batch was counted. This waits for the device.

        `totals` replaces this rank's own, for example by their sum over all ranks.
        """
        if totals is None:
            totals = self.totals.cpu()
        sums, batches = totals[:-1], totals[-1]
        if batches == 0:
            return {}
        return dict(zip(self.names, (sums / batches).tolist(), strict=True))
