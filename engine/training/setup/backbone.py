"""`--backbone`: a model whose backbone has ImageNet weights from timm, under a new neck and head."""

import logging
import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from ....models.blocks import Conv, Normalize
from ....models.builder import row_shapes
from ....models.grey import RGB_CHANNELS
from ....models.shapes import Shape
from ....models.spec import Spec, is_cfg, read_spec
from ....models.timm_backbone import ARCHITECTURE_NAME, timm_backbone, timm_backbones
from ....models.yolo import Model
from ....utils.console import log
from ....utils.errors import InputError, as_input_error, shortened, suggestion
from ....utils.optional import require
from ...options.train import TrainOptions
from ...weights.checkpoint import empty_model, fill_model

DEFAULT_NECK = "yolov3.yaml"
HUB_PREFIXES = ("hf-hub:", "hf_hub:", "timm/")  # as the Hugging Face Hub shows the names of timm's own models
MAX_SHOWN_LENGTH = 200

DARKNET53 = "darknet53"
# What timm trained its Darknet-53 with.
DARKNET53_SETTINGS = {"activation": "nn.LeakyReLU(0.01)", "batch_norm_eps": 1e-5}

# The default neck is as wide, beside the backbone's map of this stride, as YOLOv3's is beside Darknet-53's.
MIDDLE_STRIDE = 16
DARKNET53_MIDDLE_CHANNELS = 512
WIDTH_STEP = 0.25

PROBE_SIDE_IN_CELLS = 2
PROBE_TOLERANCE = 1e-3  # of a map's largest value


def check_backbone(options: TrainOptions) -> None:
    """Refuse a name that timm does not know, and a `--cfg` that has no neck to keep."""
    if is_cfg(options.cfg):
        raise InputError(
            f"--backbone needs a model YAML as --cfg, and {options.cfg} is Darknet's. A .cfg starts from a Darknet "
            "backbone, such as darknet53.conv.74, with --weights"
        )
    timm_name(options.backbone)


def timm_name(typed: str) -> str:
    """Return `architecture.tag` for one of timm's own pretrained models. Nothing is downloaded."""
    timm = require("timm", "--backbone")
    name = typed.strip().lower()
    for prefix in HUB_PREFIXES:
        name = name.removeprefix(prefix)
    known = {each.lower(): each for each in timm.list_pretrained()}
    if name in known:
        return known[name]
    if ARCHITECTURE_NAME.fullmatch(name) and timm.is_model(name) and timm.is_model_pretrained(name):
        return f"{name}.{timm.get_pretrained_cfg(name).tag}".removesuffix(".None")
    architectures = {_architecture(each) for each in known}
    raise InputError(
        f"--backbone {shortened(typed, MAX_SHOWN_LENGTH)}: timm has no pretrained model of this name."
        f"{suggestion(name, sorted(architectures) + sorted(known))} timm.list_pretrained() gives the names. "
        "A file of weights belongs after --weights"
    )


def model_on_backbone(backbone: str, cfg: str, class_count: int, anchors: float | None) -> Model:
    """Return the model of `cfg`, or else YOLOv3, with this pretrained backbone."""
    name = timm_name(backbone)
    architecture = _architecture(name)
    with as_input_error(cfg or DEFAULT_NECK):
        plain = empty_model(read_spec(cfg or DEFAULT_NECK))
    with as_input_error(f"--backbone {backbone}"):
        if architecture == DARKNET53:
            spec = _darknet53_spec(plain, cfg)
        else:
            spec = _timm_spec(plain, architecture, choose_width=not cfg)
        model = Model(spec, nc=class_count, anchors=anchors)

    pretrained = _download(name)
    if architecture == DARKNET53:
        _fill_darknet53(model, pretrained)
    else:
        _fill_timm(model, pretrained, name)
    licence = pretrained.pretrained_cfg.get("license") or "not stated"
    log.info(f"Backbone: {name} from timm (licence: {licence}), as layers 0 to {len(spec['backbone']) - 1}")
    return model


def check_keeps_backbone(trained: Model, model: Model, options: TrainOptions) -> None:
    """Refuse a `--cfg` that would drop the backbone of weights from `--backbone`, or feed it other values."""
    has_imagenet_backbone = any(isinstance(module, Normalize) for module in trained.modules())
    if has_imagenet_backbone and model.yaml["backbone"][:1] != trained.yaml["backbone"][:1]:
        raise InputError(
            f"{options.weights} has an ImageNet backbone, which {options.cfg} lacks. Drop --cfg to use the file's own"
        )


def freeze_unread(model: Model) -> None:
    """Stop training the parts of a timm network that the head does not depend on, since they get no gradient."""
    trained = [
        parameter for layer in timm_backbones(model) for parameter in layer.parameters() if parameter.requires_grad
    ]
    if not trained:
        return
    was_training = model.training
    with torch.enable_grad():
        total = torch.stack([feature_map.sum() for feature_map in model.eval().features(_probe_image(model))]).sum()
        gradients = torch.autograd.grad(total, trained, allow_unused=True)
    model.train(was_training)
    for parameter, gradient in zip(trained, gradients, strict=True):
        parameter.requires_grad_(gradient is not None)


def _architecture(name: str) -> str:
    architecture, _, _ = name.partition(".")
    return architecture


def _darknet53_spec(plain: Model, cfg: str) -> Spec:
    """Return the model's description with the input, activation and BatchNorm that timm's weights expect."""
    if _backbone_layout(plain) != _backbone_layout(empty_model(read_spec(DEFAULT_NECK))):
        raise ValueError(f"the backbone of {cfg} is not Darknet-53. Use yolov3.yaml or yolov3-spp.yaml as --cfg")
    for key, value in DARKNET53_SETTINGS.items():
        if plain.yaml.get(key, value) != value:
            raise ValueError(f"its weights need `{key}: {value}`, but {cfg} has {plain.yaml[key]}")
    (origin, number, _, args), *other_rows = plain.yaml["backbone"]
    return plain.yaml | DARKNET53_SETTINGS | {"backbone": [[origin, number, "InputConv", args], *other_rows]}


def _backbone_layout(model: Model) -> tuple[object, ...]:
    """Return what decides the function of the backbone, but for its weights, activation and BatchNorm."""
    depth = len(model.yaml["backbone"])
    layers = model.model[:depth]
    blocks = [(str(block.conv), block.has_own_activation) for block in _conv_blocks(layers)]
    shortcuts = [getattr(module, "add", None) for module in layers.modules()]
    return model.sources[:depth], blocks, shortcuts


def _conv_blocks(layers: nn.Module) -> Iterator[Conv]:
    return (module for module in layers.modules() if isinstance(module, Conv))


def _timm_spec(plain: Model, architecture: str, choose_width: bool) -> Spec:
    """Return the model's description with timm's network in place of its backbone. Every layer keeps its number."""
    depth = len(plain.yaml["backbone"])
    read_by_neck = {source for sources in plain.sources[depth:] for source in sources}
    if depth == 0 or 0 in read_by_neck or depth == len(plain.model):
        raise ValueError("--cfg needs a `backbone` of several rows to replace, and a `head` that reads the later ones")

    shapes = row_shapes(plain.yaml)
    rows: list[list[Any]] = [[-1, 1, "Timm", [architecture]]]
    for index in range(1, depth):
        if index in read_by_neck:
            rows.append([0, 1, "Level", [int(shapes[index].stride)]])
        else:
            rows.append([0, 1, "nn.Identity", []])
    spec = plain.yaml | {"backbone": rows}
    if choose_width:
        spec["width_multiple"] = _neck_width(architecture)
    return spec


def _neck_width(architecture: str) -> float:
    with torch.device("meta"):
        _, pyramid = timm_backbone(Shape(RGB_CHANNELS), architecture)
    channels = {shape.stride: shape.channels for shape in pyramid.levels}
    share = channels.get(MIDDLE_STRIDE, DARKNET53_MIDDLE_CHANNELS) / DARKNET53_MIDDLE_CHANNELS
    return min(math.ceil(share / WIDTH_STEP) * WIDTH_STEP, 1.0)


def _download(name: str) -> Any:
    """Return timm's network with its weights, which come from the Hugging Face Hub or its cache."""
    timm = require("timm", "--backbone")
    timm_log = logging.getLogger("timm")
    level = timm_log.level
    timm_log.setLevel(logging.ERROR)  # it would warn that the classifier's weights are left over
    try:
        return timm.create_model(name, pretrained=True, features_only=True).eval()
    except Exception as error:  # the Hub's client has errors of its own, and those of its HTTP library
        cause = shortened(" ".join(str(error).split()), MAX_SHOWN_LENGTH)
        raise InputError(
            f"--backbone {name}: its weights could not be fetched from huggingface.co ({cause}). Without a network, "
            "copy the Hugging Face cache from a machine that has them, and set HF_HUB_OFFLINE=1"
        ) from error
    finally:
        timm_log.setLevel(level)


def _copy_input_statistics(model: Model, pretrained: Any) -> None:
    (normalize,) = (module for module in model.modules() if isinstance(module, Normalize))
    normalize.set_statistics(pretrained.pretrained_cfg["mean"], pretrained.pretrained_cfg["std"])


def _fill_darknet53(model: Model, pretrained: Any) -> None:
    """Both networks have the same 52 convolutions, each with its BatchNorm, in the same order."""
    _copy_input_statistics(model, pretrained)
    blocks = _conv_blocks(model.model[: len(model.yaml["backbone"])])
    sources = [module for module in pretrained.modules() if hasattr(module, "conv") and hasattr(module, "bn")]
    for block, source in zip(blocks, sources, strict=True):
        block.conv.load_state_dict(block.conv.state_dict() | source.conv.state_dict())
        block.bn.load_state_dict(source.bn.state_dict())


@torch.no_grad()
def _fill_timm(model: Model, pretrained: Any, name: str) -> None:
    """Copy the weights, and make sure that a checkpoint of the model will compute what timm's network does."""
    _copy_input_statistics(model, pretrained)
    (layer,) = timm_backbones(model)
    image = _probe_image(model)
    expected = pretrained(layer.normalize(image))
    try:
        layer.network.load_state_dict(layer.network.state_dict() | pretrained.state_dict())
        reopened = fill_model(empty_model(model.yaml), model.state_dict(), model.names)
        is_faithful = all(map(_is_close, reopened.model[0].eval()(image), expected))
    except (RuntimeError, ValueError):
        is_faithful = False
    if not is_faithful:
        raise InputError(f"--backbone {name}: timm cannot build this network again from a checkpoint. Use another")


def _probe_image(model: Model) -> Tensor:
    side = PROBE_SIDE_IN_CELLS * model.max_stride
    return torch.rand(1, RGB_CHANNELS, side, side, generator=torch.Generator().manual_seed(0))


def _is_close(found: Tensor, expected: Tensor) -> bool:
    return bool((found - expected).abs().max() <= PROBE_TOLERANCE * expected.abs().max())
