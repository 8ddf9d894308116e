"""The entry points of hubconf.py, with the arguments that they have in ultralytics/yolov3."""

import logging
from collections.abc import Callable
from typing import Any

from ...models.yolo import Model
from ...utils.console import quiet
from ...utils.errors import InputError
from ..backends.multi import DetectMultiBackend
from ..devices import select_device
from ..weights.checkpoint import Weights
from ..weights.locate import read_weights
from .predictor import Device, Predictor


def custom(
    path: Any = "best.pt", autoshape: bool = True, _verbose: bool = True, device: Device = None, **settings: Any
) -> Any:
    """Your own weights, as `yolov3.load` gives them; `settings` are its keywords.

    Without `autoshape`, the fp32 DetectMultiBackend, which takes (batch, 3, height, width) tensors.
    """
    with quiet(not _verbose, logging.WARNING):
        if autoshape:
            return Predictor(path, device, **settings)
        return DetectMultiBackend(path, device, **settings)


def _entry_point(name: str) -> Callable[..., Any]:
    def build(
        pretrained: bool = True,
        channels: int = 3,
        classes: int = 80,
        autoshape: bool = True,
        _verbose: bool = True,
        device: Device = None,
        **settings: Any,
    ) -> Any:
        if pretrained and (channels, classes) == (3, 80):
            return custom(f"{name}.pt", autoshape, _verbose, device, **settings)
        if autoshape and channels != 3:
            raise InputError(f"images are read as RGB, so channels={channels} needs autoshape=False")
        if settings and not autoshape:
            raise InputError(f"{', '.join(settings)}: a bare network takes no such setting")
        with quiet(not _verbose, logging.WARNING):
            model = (
                _refitted(f"{name}.pt", channels, classes) if pretrained else Model(f"{name}.yaml", channels, classes)
            )
        return Predictor(Weights(model), device, **settings) if autoshape else model.to(select_device(device))

    build.__doc__ = (
        f"{name}, with COCO weights if `pretrained`, which are downloaded when absent. With other `channels` or "
        "`classes`, the layers that change start untrained, and `autoshape=False` gives a Model to train."
    )
    return build


yolov3, yolov3_spp, yolov3_tiny = map(_entry_point, ("yolov3", "yolov3-spp", "yolov3-tiny"))


def _refitted(weights: str, channels: int, classes: int) -> Model:
    """Return the trained network for other inputs or classes, with every tensor whose shape is unchanged."""
    trained = read_weights(weights).model
    model = Model(trained.yaml | {"ch": channels}, nc=classes)
    fresh = model.state_dict()
    model.load_state_dict(fresh | {key: t for key, t in trained.state_dict().items() if t.shape == fresh[key].shape})
    return model
