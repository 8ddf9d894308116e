"""A network of the package timm as a model's first layer. Building one reads no file and downloads nothing."""

import re
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType

import torch
from torch import Tensor, nn

from .blocks import Normalize
from .grey import RGB_CHANNELS
from .shapes import Pyramid, Shape
from .values import shown

# timm reads a name with a colon or a slash as a place to fetch from, so these never reach it.
ARCHITECTURE_NAME = re.compile(r"\w{1,100}", re.ASCII)
PROBE_CELLS = (2, 3)  # rows and columns of the coarsest map, in the image that tries a network out


class TimmBackbone(nn.Module):
    """An untrained timm network without its classifier. It maps RGB in 0..1 to a list of maps, the finest first."""

    def __init__(self, architecture: str) -> None:
        super().__init__()
        self.has_fixed_statistics = False
        self.normalize = Normalize()
        self.network = _import_timm().create_model(architecture, pretrained=False, features_only=True)
        for module in self.network.modules():
            # A checkpoint's model is built without memory, so even constant buffers must come from the file.
            for name, buffer in list(module.named_buffers(recurse=False)):
                module.register_buffer(name, buffer, persistent=True)
            # A resumed run could not repeat the random choices of stochastic depth or dropout.
            if hasattr(module, "drop_prob"):
                module.drop_prob = 0.0
            if isinstance(module, nn.Dropout | nn.Dropout2d):
                module.p = 0.0

    def fix_statistics(self) -> None:
        """Stay in evaluation mode from now on, so that no BatchNorm adapts to the data."""
        self.has_fixed_statistics = True
        self.eval()

    def train(self, mode: bool = True) -> "TimmBackbone":
        return super().train(mode and not self.has_fixed_statistics)

    def forward(self, images: Tensor) -> list[Tensor]:
        return self.network(self.normalize(images))


class Level(nn.Module):
    """Picks one of a `TimmBackbone`'s maps."""

    def __init__(self, index: int) -> None:
        super().__init__()
        self.index = index

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        return maps[self.index]


def timm_backbone(source: Shape, architecture: object) -> tuple[nn.Module, Pyramid]:
    """Build the row `Timm`."""
    if source != Shape(RGB_CHANNELS):
        raise ValueError("Timm reads the RGB image")
    is_plain_name = isinstance(architecture, str) and ARCHITECTURE_NAME.fullmatch(architecture)
    if not is_plain_name:
        raise ValueError(f"Timm takes the name of an architecture, such as resnet18, not {shown(architecture)}")
    timm = _import_timm()
    if not timm.is_model(architecture):
        raise ValueError(f"timm {timm.__version__} has no {architecture}. A later one may: pip install -U timm")

    try:
        layer = TimmBackbone(str(architecture))
        info = layer.network.feature_info
        levels = tuple(map(Shape, info.channels(), info.reduction()))
        fits = torch.empty(0).is_meta or _gives_levels(layer, levels)
    except (AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise _unsuitable(str(architecture)) from error
    if not fits:
        raise _unsuitable(str(architecture))
    return layer, Pyramid(levels[-1].channels, levels[-1].stride, levels=levels)


def level(source: Shape, stride: object) -> tuple[nn.Module, Shape]:
    """Build the row `Level`."""
    if not isinstance(source, Pyramid):
        raise ValueError("Level reads a Timm layer")
    deepest_at = {shape.stride: index for index, shape in enumerate(source.levels)}
    if not isinstance(stride, int | float) or stride not in deepest_at:
        strides = ", ".join(f"{each:g}" for each in deepest_at)
        raise ValueError(f"the backbone has maps of stride {strides}, and none of stride {shown(stride)}")
    index = deepest_at[stride]
    return Level(index), source.levels[index]


def timm_backbones(model: nn.Module) -> list[TimmBackbone]:
    """Return the model's timm networks. Most models have none."""
    return [module for module in model.modules() if isinstance(module, TimmBackbone)]


def _import_timm() -> ModuleType:
    try:
        return import_module("timm")
    except ImportError as error:
        raise ValueError(f"this backbone needs the package timm ({error}): pip install timm") from error


@torch.no_grad()
def _gives_levels(layer: TimmBackbone, levels: Sequence[Shape]) -> bool:
    """Say whether each map has its channels first and exactly one cell per stride, for an image that is not square."""
    height, width = (int(cells * levels[-1].stride) for cells in PROBE_CELLS)
    maps = layer.eval()(torch.zeros(1, RGB_CHANNELS, height, width))
    layer.train()
    expected = [(1, shape.channels, height / shape.stride, width / shape.stride) for shape in levels]
    return [tuple(feature_map.shape) for feature_map in maps] == expected


def _unsuitable(architecture: str) -> ValueError:
    return ValueError(
        f"{architecture} does not give feature maps that line up with an image of any size. "
        "Use a convolutional network, such as resnet18 or mobilenetv3_large_100"
    )
