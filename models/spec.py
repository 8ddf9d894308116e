"""Model YAML as plain data: finding it, reading it and checking its top level."""

import ast
from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import yaml

from .bundled import bundled_files, find_bundled

Spec = dict[str, Any]

MAX_SPEC_BYTES = 1_000_000
MAX_SPEC_VALUES = 100_000
REQUIRED_KEYS = ("nc", "anchors", "backbone", "head")
OPTIONAL_KEYS = (
    "depth_multiple",
    "width_multiple",
    "activation",
    "ch",
    "channel_multiple",
    "names",
    "inplace",
    "darknet",
)


def locate_spec(cfg: str | Path) -> Path:
    """Return the user's file if it exists, else the bundled one that `NAME.yaml` or `models/NAME.yaml` means."""
    path = Path(cfg).expanduser()
    if path.is_file():
        return path
    if found := find_bundled(path, "models"):
        return found
    bundled = ", ".join(file.name for file in bundled_files("models"))
    raise ValueError(f"no such model file. The bundled models are {bundled}")


def is_cfg(name: str | Path) -> bool:
    """Whether a model file is Darknet's and not YAML."""
    return str(name).lower().endswith((".cfg", ".cfg.txt"))


def read_spec(cfg: str | Path | Mapping[str, Any]) -> Spec:
    """Return a model's description, from a YAML file or as a copy of a mapping. Raises ValueError."""
    spec: Any = cfg
    if not isinstance(cfg, Mapping):
        path = locate_spec(cfg)
        if path.stat().st_size > MAX_SPEC_BYTES:
            raise ValueError(f"a model YAML is at most {MAX_SPEC_BYTES:,} bytes")
        try:
            spec = yaml.safe_load(path.read_text(encoding="utf-8-sig"))
        except (yaml.YAMLError, RecursionError) as error:
            raise ValueError(f"not valid YAML: {error}") from error
    if not isinstance(spec, Mapping):
        raise ValueError(f"a model YAML is a mapping with the keys {', '.join(REQUIRED_KEYS)}")
    _check_size(spec)
    if missing := [key for key in REQUIRED_KEYS if key not in spec]:
        raise ValueError(f"the model lacks the key {', '.join(missing)}")
    if unknown := [key for key in spec if key not in REQUIRED_KEYS + OPTIONAL_KEYS]:
        raise ValueError(f"unknown key {unknown[0]!r}; a model has {', '.join(REQUIRED_KEYS + OPTIONAL_KEYS[:3])}")
    return deepcopy(dict(spec))


def _check_size(spec: Mapping[str, Any]) -> None:
    """Aliases let a small file stand for a huge or endless structure."""
    pending = list(spec.values())
    for _ in range(MAX_SPEC_VALUES):
        if not pending:
            return
        value = pending.pop()
        if isinstance(value, list | tuple | dict):
            pending.extend(value.values() if isinstance(value, dict) else value)
    raise ValueError(f"the model holds more than {MAX_SPEC_VALUES:,} values")


def literal(value: Any) -> Any:
    """Return what text such as `None` or `(5, 9)` spells in Python, and anything else unchanged. Runs no code."""
    try:
        return ast.literal_eval(value) if isinstance(value, str) else value
    except (ValueError, SyntaxError):
        return value
