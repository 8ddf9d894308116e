"""Telling an export from weights by its name: best.FORMAT for a file, and best_FORMAT_model for a folder."""

from pathlib import Path

from ..options.formats import FORMAT_NAMES

READ_AS_WEIGHTS = "darknet"  # its files are known by their content, and can be trained and exported again


def export_format(path: Path) -> str | None:
    """Return the format that a file or folder is named after, or None."""
    for name in FORMAT_NAMES:
        if name != READ_AS_WEIGHTS and path.name.lower().endswith((f".{name}", f"_{name}_model")):
            return name
    return None
