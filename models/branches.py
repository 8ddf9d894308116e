"""Several networks of one architecture as a single `Model`, in which each reports classes of its own.

The first branch is a whole network. Each later one repeats its rows from the first layer in which their weights differ,
the fork, and reads the layers before that from the first. One Detect has the scales of them all, so whatever runs a
`Model` runs this one. The description's `branches` records the forks and classes, by which it is taken apart again.
"""

import math
from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .head import FIRST_CLASS
from .spec import Spec
from .yolo import Model

# The logit of a class that a scale always reports, or negated, never. A larger one would cost int8 exports precision.
CERTAIN_LOGIT = 12.0
ARCHITECTURE_KEYS = (
    "depth_multiple",
    "width_multiple",
    "channel_multiple",
    "activation",
    "batch_norm_eps",
    "darknet",
    "new_coords",
    "ch",
)
INPUT_KEYS = ("stretch", "input_size")  # all branches share one input, which is that of the newest


class Branch(NamedTuple):
    """A network that has no branches itself, and the names of those of its classes that it is to report."""

    model: Model
    classes: list[str]

    def alone(self) -> Model:
        """Return a copy of the network that has only these classes."""
        return deepcopy(join_branches([self], self.classes))


def join_branches(branches: Sequence[Branch], names: Sequence[str]) -> Model:
    """Return one model with these class `names`, in evaluation mode. It shares the tensors of its body with theirs."""
    first = branches[0].model
    depth = len(first.model) - 1
    index_of = {name: index for index, name in enumerate(names)}
    rows: list[list[Any]] = []
    layers: list[nn.Module] = []
    head_sources = []
    records = []
    for model, classes in branches:
        fork = _equal_layers(first, model) if rows else 0
        shift = len(rows) - fork
        for index in range(fork, depth):
            sources = _shifted(model.sources[index], fork, shift)
            rows.append(_reading(_rows(model.yaml)[index], sources, len(rows)))
            layers.append(model.model[index])
        head_sources += _shifted(model.sources[-1], fork, shift)
        records.append({"fork": fork, "classes": [index_of[name] for name in classes]})
    rows.append(_reading(_rows(first.yaml)[-1], head_sources, len(rows)))

    heads = [branch.model.head for branch in branches]
    spec = _with_rows(first.yaml, rows, len(names))
    newest = branches[-1].model.yaml
    spec |= {key: newest[key] for key in INPUT_KEYS if key in newest}
    if len(branches) > 1:
        spec["branches"] = records
        spec["anchors"] = [scale for head in heads for scale in _in_pixels(head.anchors, head.stride)]
        if "scale_x_y" in spec:
            spec["scale_x_y"] = [value for head in heads for value in head.scale_x_y]
    if not all(branch.model.flip for branch in branches):
        spec["flip"] = False
    outputs = [scale for branch in branches for scale in _output_layers(branch, index_of)]
    return _assemble(spec, names, layers, outputs, torch.cat([head.anchors.cpu() for head in heads]))


def split_branches(model: Model) -> list[Branch]:
    """Return the branches that a model was joined from, each with all of its `names`. Raises ValueError."""
    if "branches" not in model.yaml:
        return [Branch(model, list(model.names))]
    forks, classes, depth = _read_records(model)
    head = model.head
    scale_count = head.nl // len(forks)
    own_rows = _rows(model.yaml)
    detect_row = _reading(own_rows[-1], model.sources[-1][:scale_count], depth)
    spec = _with_rows(model.yaml, [*own_rows[:depth], detect_row], model.nc)

    branches = []
    start = 0
    for number, (fork, names) in enumerate(zip(forks, classes, strict=True)):
        end = start + depth - fork
        layers = [*model.model[:fork], *model.model[start:end]]
        scales = slice(number * scale_count, (number + 1) * scale_count)
        outputs = [conv.state_dict() for conv in head.m[scales]]
        spec["anchors"] = _in_pixels(head.anchors[scales], head.stride[scales])
        if "scale_x_y" in spec:
            spec["scale_x_y"] = list(head.scale_x_y[scales])
        branches.append(Branch(_assemble(spec, model.names, layers, outputs, head.anchors[scales]), names))
        start = end
    return branches


def can_join(first: Model, second: Model) -> bool:
    """Say whether two networks have the same layers and as many anchors, as the branches of one model must."""
    same_settings = all(first.yaml.get(key) == second.yaml.get(key) for key in ARCHITECTURE_KEYS)
    same_rows = _rows(first.yaml)[:-1] == _rows(second.yaml)[:-1]
    same_heads = first.head.na == second.head.na and first.head.scale_x_y == second.head.scale_x_y
    return same_settings and same_rows and first.sources == second.sources and same_heads


def multiply_adds(model: Model) -> list[int]:
    """Return the multiply-adds of each layer but the head, for the smallest image that the model takes."""
    trial = deepcopy(model).eval()
    counts = [0] * (len(trial.model) - 1)

    def count(index: int, conv: nn.Conv2d, _: object, output: Tensor) -> None:
        counts[index] += conv.weight.numel() * math.prod(output.shape[2:])

    for index, layer in enumerate(trial.model[:-1]):
        for module in layer.modules():
            if isinstance(module, nn.Conv2d):
                module.register_forward_hook(partial(count, index))
    with torch.no_grad():
        trial.features(torch.zeros(1, model.yaml["ch"], model.max_stride, model.max_stride))
    return counts


def _rows(spec: Spec) -> list[list[Any]]:
    return spec["backbone"] + spec["head"]


def _with_rows(spec: Spec, rows: list[list[Any]], class_count: int) -> Spec:
    """Return a description like `spec` that has these rows and classes, and records no branches."""
    backbone_length = len(spec["backbone"])
    settings = {key: value for key, value in spec.items() if key != "branches"}
    return settings | {"nc": class_count, "backbone": rows[:backbone_length], "head": rows[backbone_length:]}


def _shifted(sources: Sequence[int], fork: int, shift: int) -> list[int]:
    """Return where a branch's layers are in the joined model."""
    return [source + shift if source >= fork else source for source in sources]


def _reading(row: list[Any], sources: Sequence[int], index: int) -> list[Any]:
    """Return the row as layer number `index`, reading these layers. A row that already does stays as it is written."""
    origin, *rest = row
    written = origin if isinstance(origin, list) else [origin]
    absolute = [source + index if source < 0 else source for source in written]
    if absolute == list(sources):
        return row
    new_origin = [source if source >= 0 else source - index for source in sources]
    return [new_origin, *rest]


def _equal_layers(first: Model, second: Model) -> int:
    """Return how many layers, from the start, have the same weights in both."""
    for index, (ours, theirs) in enumerate(zip(first.model[:-1], second.model[:-1], strict=True)):
        pairs = zip(ours.state_dict().values(), theirs.state_dict().values(), strict=True)
        if not all(torch.equal(one.cpu(), other.cpu()) for one, other in pairs):
            return index
    return len(first.model) - 1


def _in_pixels(anchors: Tensor, strides: Tensor) -> list[list[float]]:
    return (anchors.cpu() * strides.view(-1, 1, 1)).flatten(1).tolist()


def _output_layers(branch: Branch, index_of: dict[str, int]) -> list[dict[str, Tensor]]:
    """Return the weight and bias of each scale of a branch's head, with a row for every class in `index_of`."""
    head = branch.model.head
    own_index_of = {name: index for index, name in enumerate(branch.model.names)}
    class_rows = [FIRST_CLASS + index_of[name] for name in branch.classes]
    old_rows = list(range(FIRST_CLASS))
    new_rows = list(range(FIRST_CLASS))
    if head.nc > 1:  # a lone class's row was never trained
        old_rows += [FIRST_CLASS + own_index_of[name] for name in branch.classes]
        new_rows += class_rows

    outputs = []
    for conv in head.m:
        weight = torch.zeros(head.na, FIRST_CLASS + len(index_of), conv.in_channels)
        bias = torch.full(weight.shape[:2], -CERTAIN_LOGIT)
        bias[:, class_rows] = CERTAIN_LOGIT
        weight[:, new_rows] = conv.weight.detach().cpu().reshape(head.na, head.no, -1)[:, old_rows]
        bias[:, new_rows] = conv.bias.detach().cpu().view(head.na, head.no)[:, old_rows]
        outputs.append({"weight": weight.view(-1, conv.in_channels, 1, 1), "bias": bias.flatten()})
    return outputs


def _assemble(
    spec: Spec, names: Sequence[str], layers: Sequence[nn.Module], outputs: Sequence[dict[str, Tensor]], anchors: Tensor
) -> Model:
    """Build a model on the CPU from the tensors of its body's `layers`, its head's `outputs` and its anchors."""
    with torch.device("meta"):
        model = Model(spec)
    states = [*(layer.state_dict() for layer in layers), *outputs]
    for module, state in zip([*model.model[:-1], *model.head.m], states, strict=True):
        module.load_state_dict({key: tensor.cpu() for key, tensor in state.items()}, assign=True)
    model.head.anchors = anchors.cpu()
    model.names = list(names)
    return model.eval()


def _read_records(model: Model) -> tuple[list[int], list[list[str]], int]:
    """Return each branch's fork and classes, and the number of layers in a whole network's body."""
    fault = ValueError("`branches` does not fit the model's layers and classes")
    try:
        forks = [int(record["fork"]) for record in model.yaml["branches"]]
        classes = [[model.names[index] for index in record["classes"]] for record in model.yaml["branches"]]
        depth, remainder = divmod(len(model.model) - 1 + sum(forks), len(forks))
    except (LookupError, TypeError, ValueError, ZeroDivisionError):
        raise fault from None
    if remainder or model.head.nl % len(forks) or forks[0] != 0 or not all(0 <= fork <= depth for fork in forks):
        raise fault
    return forks, classes, depth
