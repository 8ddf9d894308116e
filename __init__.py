"""Train, validate and run YOLOv3 detectors. Names load on first use, so each costs only what it needs."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_SCRIPTS = ("train", "val", "detect", "export", "check")
_HOMES = {
    "ComputeLoss": ".utils.loss",
    "non_max_suppression": ".utils.nms",
    "Model": ".models.yolo",
    "InputError": ".utils.errors",
    "read_dataset": ".data.reading.read",
    "DetectMultiBackend": ".engine.backends.multi",
    "load": ".engine.detection.predictor",
}
__all__ = [*_HOMES, *_SCRIPTS]


def __getattr__(name: str) -> Any:
    if name in _SCRIPTS:
        return import_module(f".{name}", __name__)
    if name in _HOMES:
        return getattr(import_module(_HOMES[name], __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
