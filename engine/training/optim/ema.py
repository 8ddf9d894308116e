"""An exponential moving average of a model's weights, which is what gets validated and shipped."""

import math
from copy import deepcopy

import torch
from torch import Tensor

from ....models.yolo import Model


def float_tensors(model: Model) -> list[Tensor]:
    return [tensor for tensor in model.state_dict().values() if tensor.is_floating_point()]


class ModelEma:
    """After n updates the decay is `decay * (1 - exp(-n / ramp))`, so the random start is soon forgotten."""

    def __init__(self, model: Model, decay: float, ramp: float) -> None:
        self.model = deepcopy(model).eval().requires_grad_(False)
        self.decay, self.ramp, self.updates = decay, ramp, 0
        self._live, self._averaged = float_tensors(model), float_tensors(self.model)

    def update(self) -> None:
        self.updates += 1
        torch._foreach_lerp_(self._averaged, self._live, 1 - self.decay * (1 - math.exp(-self.updates / self.ramp)))
