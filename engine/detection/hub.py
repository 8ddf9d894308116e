"""The entry points of hubconf.py, with the arguments that they have in ultralytics/yolov3."""

import logging
from collections.abc import Sequence
from typing import Any

from ...models.grey import RGB_CHANNELS
from ...models.yolo import Model
from ...utils.console import quiet
from ...utils.errors import InputError
from ..backends.multi import DetectMultiBackend
from ..devices import select_device
from ..weights.checkpoint import Weights
from ..weights.locate import WeightsSource, read_weights
from .predictor import Device, Predictor, load

COCO_CLASSES = 80


def custom(
    path: WeightsSource | Sequence[WeightsSource] = "best.pt",
    autoshape: bool = True,
    _verbose: bool = True,
    device: Device = None,
    **settings: Any,
) -> Predictor | DetectMultiBackend:
    """Load your own weights.

    Args:
        path: Weights of any format that `yolov3.load` takes.
        autoshape: Whether the model takes images of any kind and returns `Results`.
        _verbose: Whether to show messages other than warnings.
        device: "cpu", "mps" or a CUDA index. By default, CUDA when present.
        **settings: The keywords of `yolov3.load`, or without `autoshape` those of `DetectMultiBackend`.

    Returns:
        What `yolov3.load` returns. Without `autoshape`, an fp32 `DetectMultiBackend`, which takes
        (batch, 3, height, width) tensors.

    Example:
        >>> model = torch.hub.load("path/to/checkout", "custom", "best.pt", source="local", conf=0.5)
        >>> results = model("photo.jpg")
    """
    with quiet(not _verbose, logging.WARNING):
        if autoshape:
            return load(path, device, **settings)
        return DetectMultiBackend(path, device, **settings)


def yolov3(
    pretrained: bool = True,
    channels: int = RGB_CHANNELS,
    classes: int = COCO_CLASSES,
    autoshape: bool = True,
    _verbose: bool = True,
    device: Device = None,
    **settings: Any,
) -> Predictor | DetectMultiBackend | Model:
    """Build YOLOv3, with Darknet-53 as its backbone.

    Args:
        pretrained: Whether to load COCO weights, which are downloaded when absent.
        channels: Number of input channels. Any but 3 needs `autoshape=False`, and the first layer starts untrained.
        classes: Number of classes. With any but 80, the last layers start untrained.
        autoshape: Whether the model takes images of any kind and returns `Results`.
        _verbose: Whether to show messages other than warnings.
        device: "cpu", "mps" or a CUDA index. By default, CUDA when present.
        **settings: The keywords of `yolov3.load`.

    Returns:
        What `yolov3.load` returns. Without `autoshape`, a network that takes (batch, channels, height, width) tensors:
        a `DetectMultiBackend` for whole trained weights, and otherwise a `Model` to train.

    Example:
        >>> model = torch.hub.load("path/to/checkout", "yolov3", source="local")
        >>> results = model("photo.jpg")
    """
    return _build("yolov3", pretrained, channels, classes, autoshape, _verbose, device, settings)


def yolov3_spp(
    pretrained: bool = True,
    channels: int = RGB_CHANNELS,
    classes: int = COCO_CLASSES,
    autoshape: bool = True,
    _verbose: bool = True,
    device: Device = None,
    **settings: Any,
) -> Predictor | DetectMultiBackend | Model:
    """Build YOLOv3-SPP, which adds spatial pyramid pooling to YOLOv3.

    Args:
        pretrained, channels, classes, autoshape, _verbose, device, **settings: As for `yolov3`.

    Returns:
        The same kinds of model as `yolov3`.

    Example:
        >>> model = torch.hub.load("path/to/checkout", "yolov3_spp", source="local", conf=0.5)
    """
    return _build("yolov3-spp", pretrained, channels, classes, autoshape, _verbose, device, settings)


def yolov3_tiny(
    pretrained: bool = True,
    channels: int = RGB_CHANNELS,
    classes: int = COCO_CLASSES,
    autoshape: bool = True,
    _verbose: bool = True,
    device: Device = None,
    **settings: Any,
) -> Predictor | DetectMultiBackend | Model:
    """Build YOLOv3-tiny, a small and fast network with two scales.

    Args:
        pretrained, channels, classes, autoshape, _verbose, device, **settings: As for `yolov3`.

    Returns:
        The same kinds of model as `yolov3`.

    Example:
        >>> network = torch.hub.load("path/to/checkout", "yolov3_tiny", source="local", classes=2, autoshape=False)
    """
    return _build("yolov3-tiny", pretrained, channels, classes, autoshape, _verbose, device, settings)


def _build(
    name: str,
    pretrained: bool,
    channels: int,
    classes: int,
    autoshape: bool,
    verbose: bool,
    device: Device,
    settings: dict[str, Any],
) -> Predictor | DetectMultiBackend | Model:
    if pretrained and channels == RGB_CHANNELS and classes == COCO_CLASSES:
        return custom(f"{name}.pt", autoshape, verbose, device, **settings)
    if autoshape and channels != RGB_CHANNELS:
        raise InputError(f"images are read as RGB, so channels={channels} needs autoshape=False")
    if settings and not autoshape:
        raise InputError(f"{', '.join(settings)}: a bare network takes no such setting")

    with quiet(not verbose, logging.WARNING):
        if pretrained:
            model = _resized_pretrained(f"{name}.pt", channels, classes)
        else:
            model = Model(f"{name}.yaml", channels, classes)
    if autoshape:
        return load(Weights(model), device, **settings)
    return model.to(select_device(device))


def _resized_pretrained(weights: str, channels: int, classes: int) -> Model:
    """Return the trained network for other inputs or classes, with every tensor whose shape is unchanged."""
    trained = read_weights(weights).model
    model = Model(trained.yaml | {"ch": channels}, nc=classes)
    state = model.state_dict()
    for key, tensor in trained.state_dict().items():
        if tensor.shape == state[key].shape:
            state[key] = tensor
    model.load_state_dict(state)
    return model
