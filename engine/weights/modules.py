"""Copying a tree of modules into a `Model` of ours: a live model, or the inert stand-ins of a pickled one.

Stand-ins have a module's attributes but none of its methods, so both are read through `_modules`, `_parameters` and
`_buffers`. These names are part of every pickled module, which is why torch keeps them.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from ...data.layout.class_names import numbered_names
from ...models.blocks import Conv
from ...models.spec import OPTIONAL_KEYS, REQUIRED_KEYS, Spec
from ...models.yolo import Model
from .checkpoint import Weights, empty_model, fill_model

MAX_MODULES = 100_000
MAX_DEPTH = 16
# Where torch.hub, `load`, DistributedDataParallel, torch.compile and an EMA keep the model inside them.
_WRAPPED_AS = ("model", "module", "_orig_mod", "ema")
_COMPARED_SETTINGS = ("stride", "padding", "dilation", "kernel_size", "scale_factor", "mode", "eps", "add")


def is_backend(model: object) -> bool:
    """Say whether this is our DetectMultiBackend, which this package lies below and cannot import."""
    return {"members", "sources"} <= getattr(model, "__dict__", {}).keys()


def unwrapped(model: object) -> Any:
    """Return the network or the DetectMultiBackend inside any wrappers, or None."""
    for _ in range(MAX_DEPTH):
        attributes = getattr(model, "__dict__", {})
        if "yaml" in attributes or is_backend(model):
            return model
        children = attributes.get("_modules") or {}
        candidates = [children.get(name, getattr(model, name, None)) for name in _WRAPPED_AS]
        model = next((child for child in candidates if child is not None), None)
    return None


def rebuild(model: object) -> Weights:
    """Build a model from its YAML, with a copy of its tensors. Raises ValueError if its layers are any others."""
    try:
        return _rebuild(unwrapped(model))
    except (AttributeError, LookupError, TypeError, RuntimeError) as error:
        raise ValueError("it does not hold a model as ultralytics/yolov3 saves it, with its YAML and head") from error


def _rebuild(source: Any) -> Weights:
    modules = _named_modules(source)
    if any(type(module).__name__ == "WinogradConv" for module in modules.values()):
        raise ValueError("it was prepared for inference. Give the model that `load` returned, or its file")
    *_, head = modules["model"]._modules.values()
    is_ours = hasattr(head, "strides")
    model = empty_model(source.yaml if is_ours else _peer_spec(source, head, modules))

    state = _copied_tensors(modules)
    fused = _restore_batch_norm(model, state)
    fill_model(model, state, _class_names(getattr(source, "names", None), model.nc))
    for name, module in model.named_modules():
        _compare(name, module, modules.get(name))
    return Weights(model, fused=fused)


def _named_modules(root: Any) -> dict[str, Any]:
    modules: dict[str, Any] = {}
    pending = [("", root)]
    while pending:
        name, module = pending.pop()
        modules[name] = module
        if name.count(".") > MAX_DEPTH or len(modules) + len(pending) > MAX_MODULES:
            raise ValueError(f"its model contains itself, or more than {MAX_MODULES:,} modules")
        for key, child in module._modules.items():
            if child is not None:
                pending.append((f"{name}.{key}".removeprefix("."), child))
    return modules


def _peer_spec(source: Any, head: Any, modules: Mapping[str, Any]) -> Spec:
    """Return the YAML of a model of ultralytics/yolov3, with what its training or its version changed."""
    spec = {key: value for key, value in source.yaml.items() if key in REQUIRED_KEYS + OPTIONAL_KEYS}
    strides = head.stride.float().view(-1, 1, 1)
    anchors = head._buffers["anchors"].float() * strides
    spec["nc"] = head.nc
    spec["anchors"] = anchors.flatten(1).tolist()
    spec["activation"] = _activation(modules)
    return spec


def _activation(modules: Mapping[str, Any]) -> str:
    """The YAML does not say which activation its version used, but the modules do."""
    found = set()
    for name, module in modules.items():
        if name.endswith(".act"):
            argument = getattr(module, "negative_slope", getattr(module, "alpha", ""))
            found.add(f"nn.{type(module).__name__}({argument})")
    if len(found) > 1:
        found.discard("nn.Identity()")  # a row may turn its own off
    if len(found) != 1:
        raise ValueError(f"a model has one activation throughout, not {', '.join(sorted(found)) or 'none'}")
    return found.pop()


def _copied_tensors(modules: Mapping[str, Any]) -> dict[str, Tensor]:
    """Copy the state out of the model or the memory-mapped file, which its owner may yet change."""
    state = {}
    for prefix, module in modules.items():
        for name, tensor in (module._parameters | module._buffers).items():
            if tensor is not None and name != "anchor_grid":  # a cache, which old versions saved
                state[f"{prefix}.{name}"] = tensor.detach().to("cpu", copy=True)
    return state


def _restore_batch_norm(model: Model, state: dict[str, Tensor]) -> bool:
    """Give each fused convolution in `state` a BatchNorm that only adds its bias. Say whether there was any."""
    fused = False
    for name, block in model.named_modules():
        if not isinstance(block, Conv) or not isinstance(block.bn, nn.BatchNorm2d):
            continue
        if f"{name}.bn.weight" in state or f"{name}.conv.bias" not in state:
            continue
        bias = state.pop(f"{name}.conv.bias").float()
        state[f"{name}.bn.bias"] = bias
        state[f"{name}.bn.weight"] = torch.ones_like(bias)
        state[f"{name}.bn.running_mean"] = torch.zeros_like(bias)
        state[f"{name}.bn.running_var"] = torch.full_like(bias, 1 - block.bn.eps)
        state[f"{name}.bn.num_batches_tracked"] = torch.tensor(0)
        fused = True
    return fused


def _class_names(names: object, count: int) -> list[str]:
    if not isinstance(names, list | tuple | dict) or len(names) != count:
        return numbered_names(count)
    return [str(names[index]) for index in range(count)]


def _compare(name: str, built: nn.Module, given: object) -> None:
    """A fork may have changed a layer's code, or a user the layer, so that the same YAML means something else."""
    given_kind = type(given).__name__
    built_kind = type(built).__name__
    if name.endswith(".act") and given_kind != built_kind:
        raise ValueError(f"{name} is {given_kind}, but its YAML gives {built_kind}; was its code modified?")
    for setting in _COMPARED_SETTINGS:
        expected = vars(built).get(setting)
        found = getattr(given, setting, None)
        if isinstance(expected, Tensor | None) or found is None:
            continue
        if _per_side(expected) != _per_side(found):
            raise ValueError(f"{name} has {setting}={found}, but its YAML gives {expected}; was its code modified?")


def _per_side(value: object) -> object:
    """Return the same for 3, [3, 3] and (3, 3)."""
    if not isinstance(value, list | tuple):
        return value
    if len(set(value)) == 1:
        return value[0]
    return list(value)
