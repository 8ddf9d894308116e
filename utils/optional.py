"""Optional packages: the one way to import one, or to say how to install it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from threading import RLock
from types import ModuleType

from .errors import InputError
from .process import variable_set

# What to give pip, where that is not the name that is imported.
PIP_NAMES = {
    "onnx": "onnx onnxruntime",
    "pnnx": "pnnx ncnn",
    "ai_edge_litert": "ai-edge-litert",
    "litert_torch": "litert-torch",
}
ONNXRUNTIME_TELEMETRY_SWITCH = "ORT_DISABLE_TELEMETRY"
HUGGING_FACE_TELEMETRY_SWITCH = "HF_HUB_DISABLE_TELEMETRY"  # timm imports its client
OPENVINO_TELEMETRY_PACKAGE = "openvino_telemetry"

# Without it, one thread could put a switch back while another is still importing.
_IMPORT_LOCK = RLock()


def is_installed(package: str) -> bool:
    """Return whether a package is present, without importing it."""
    return find_spec(package) is not None


def require(package: str, purpose: str) -> ModuleType:
    """Import an optional package with its telemetry off, or say how to install it.

    `purpose` opens the message, as in "--track needs the package lap".
    """
    try:
        with _IMPORT_LOCK, _telemetry_off():
            module = import_module(package)
    except ImportError as error:
        cause = ""
        if error.name != package:
            cause = f", which failed to load ({error})"
        raise missing_package(package, purpose, cause) from error
    if package == "onnxruntime":
        module.disable_telemetry_events()  # on Windows it does not read the variable
    return module


def missing_package(package: str, purpose: str, cause: str = "") -> InputError:
    """Return the error that says how to install a package."""
    pip_name = PIP_NAMES.get(package, package)
    return InputError(f"{purpose} needs the package {package}{cause}: pip install {pip_name}")


@contextmanager
def _telemetry_off() -> Iterator[None]:
    """The packages decide whether to report home as they are imported, so the switches are needed only that long."""
    with (
        variable_set(ONNXRUNTIME_TELEMETRY_SWITCH, "1"),
        variable_set(HUGGING_FACE_TELEMETRY_SWITCH, "1"),
        _package_hidden(OPENVINO_TELEMETRY_PACKAGE),
    ):
        yield


@contextmanager
def _package_hidden(name: str) -> Iterator[None]:
    before = sys.modules.get(name)
    sys.modules[name] = None  # type: ignore[assignment]  # makes its import fail
    try:
        yield
    finally:
        del sys.modules[name]
        if before is not None:
            sys.modules[name] = before
