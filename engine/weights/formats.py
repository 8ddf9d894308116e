"""The export formats: their file names, and the optional packages behind them."""

import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from ...utils.errors import InputError

ENDINGS = {"torchscript": ".torchscript", "onnx": ".onnx", "openvino": "_openvino_model"}
_INSTALL = {
    "onnx": "onnx onnxruntime",
    "onnxruntime": "onnxruntime",
    "onnxslim": "onnxslim",
    "openvino": "openvino",
    "nncf": "nncf",
}
_TELEMETRY = "openvino_telemetry"


def export_format(path: Path) -> str | None:
    """Return the format of an export, or None for anything else. OpenVINO's is a folder, or the .xml in it."""
    if path.suffix.lower() == ".xml" or (path.is_dir() and any(path.glob("*.xml"))):
        return "openvino"
    return next((name for name, ending in ENDINGS.items() if path.name.lower().endswith(ending)), None)


def require(package: str, purpose: str) -> Any:
    """Import an optional package with its telemetry off, or say how to install it.

    OpenVINO and NNCF report home from the moment they are imported, unless their telemetry package seems absent.
    """
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    telemetry = sys.modules.get(_TELEMETRY)
    sys.modules[_TELEMETRY] = None  # type: ignore[assignment]
    try:
        module = import_module(package)
    except ImportError as error:
        cause = "" if error.name == package else f", which failed to load ({error})"
        raise InputError(f"{purpose} needs the package {package}{cause}: pip install {_INSTALL[package]}") from error
    finally:
        del sys.modules[_TELEMETRY]
        if telemetry:
            sys.modules[_TELEMETRY] = telemetry
    if package == "onnxruntime":
        module.disable_telemetry_events()  # on Windows it does not read the variable
    return module
