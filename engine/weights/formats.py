"""The file names of the export formats."""

from pathlib import Path

ENDINGS = {"torchscript": ".torchscript", "onnx": ".onnx", "openvino": "_openvino_model"}


def export_format(path: Path) -> str | None:
    """Return the format of an export, or None for anything else. OpenVINO's is a folder, or the .xml in it."""
    if path.suffix.lower() == ".xml" or (path.is_dir() and any(path.glob("*.xml"))):
        return "openvino"
    return next((name for name, ending in ENDINGS.items() if path.name.lower().endswith(ending)), None)
