"""Optional packages: the one way to import one, or to say how to install it."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from .errors import InputError

# What to give pip, where that is not the name that is imported.
PIP_NAMES = {"onnx": "onnx onnxruntime"}
ONNXRUNTIME_TELEMETRY_SWITCH = "ORT_DISABLE_TELEMETRY"
OPENVINO_TELEMETRY_PACKAGE = "openvino_telemetry"


def is_installed(package: str) -> bool:
    """Return whether a package is present, without importing it."""
    return find_spec(package) is not None


def require(package: str, purpose: str) -> ModuleType:
    """Import an optional package with its telemetry off, or say how to install it.

    `purpose` opens the message, as in "--track needs the package lap".
    """
    try:
        with _telemetry_off():
            module = import_module(package)
    except ImportError as error:
        cause = ""
        if error.name != package:
            cause = f", which failed to load ({error})"
        pip_name = PIP_NAMES.get(package, package)
        raise InputError(f"{purpose} needs the package {package}{cause}: pip install {pip_name}") from error
    if package == "onnxruntime":
        module.disable_telemetry_events()  # on Windows it does not read the variable
    return module


@contextmanager
def _telemetry_off() -> Iterator[None]:
    """OpenVINO and NNCF report home from the moment they are imported, unless their telemetry package seems absent."""
    os.environ[ONNXRUNTIME_TELEMETRY_SWITCH] = "1"
    telemetry = sys.modules.get(OPENVINO_TELEMETRY_PACKAGE)
    sys.modules[OPENVINO_TELEMETRY_PACKAGE] = None  # type: ignore[assignment]  # makes its import fail
    try:
        yield
    finally:
        del sys.modules[OPENVINO_TELEMETRY_PACKAGE]
        if telemetry:
            sys.modules[OPENVINO_TELEMETRY_PACKAGE] = telemetry
