"""Darknet's `.data` file: `key = value` lines that name the image lists and the class names."""

from pathlib import Path

from ...utils.errors import InputError
from ..files.paths import KEY_ALIASES, SPLITS
from ..files.text import read_text
from ..limits import MAX_DARKNET_TEXT_BYTES
from .values import shown

_YAML_KEYS = {"classes": "nc", "names": "names"} | {split: split for split in SPLITS} | KEY_ALIASES


def read_darknet_data(path: Path) -> dict[str, str]:
    """Return the settings that describe the dataset, under a dataset YAML's keys."""
    settings = {}
    lines = read_text(path, MAX_DARKNET_TEXT_BYTES).splitlines()
    for line_number, line in enumerate(lines, 1):
        line = line.partition(" #")[0].strip()
        if not line or line.startswith(("#", ";")):
            continue
        if "=" not in line:
            raise InputError(f"{path}:{line_number}: expected `key = value`, not {shown(line)}")
        typed_key, value = map(str.strip, line.split("=", 1))
        key = _YAML_KEYS.get(typed_key.lower())
        if key in settings:
            raise InputError(f"{path}:{line_number}: {typed_key!r} is given twice; keep one")
        if key and value:
            settings[key] = value
    return settings
