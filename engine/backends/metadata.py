"""Metadata as an export holds it: `stride` and `names` as ultralytics/yolov3 writes them, and the rest as JSON."""

import json
from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

from ...models.spec import literal
from .base import Metadata

KEY = "yolov3"
TORCHSCRIPT_FILE = "config.txt"
DEFAULT_STRIDE = 32


def to_plain(metadata: Metadata) -> dict[str, Any]:
    rest = {key: value for key, value in asdict(metadata).items() if key not in ("names", "stride")}
    return {"stride": metadata.stride, "names": dict(enumerate(metadata.names)), KEY: json.dumps(rest, default=str)}


def from_plain(stored: Mapping[str, Any]) -> Metadata:
    """Read what `to_plain` gave, or the same with its values as text. `names` is empty if there are none."""
    try:
        names = literal(stored.get("names", []))
        if isinstance(names, dict):
            names = [name for _, name in sorted((int(index), name) for index, name in names.items())]
        if not isinstance(names, list):
            raise ValueError("names is not a list")
        rest = json.loads(stored.get(KEY, "{}"))
        known = {spec.name: rest[spec.name] for spec in fields(Metadata) if rest.get(spec.name) is not None}
        return Metadata([str(name) for name in names], int(stored.get("stride", DEFAULT_STRIDE)), **known)
    except (ValueError, TypeError, AttributeError) as error:
        raise ValueError(f"its metadata is damaged: {error}") from error
