"""Metadata as an export holds it: `stride` and `names` as ultralytics/yolov3 writes them, and the rest as JSON."""

import json
from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

from ...models.spec import literal
from .base import Metadata

JSON_KEY = "yolov3"
DEFAULT_STRIDE = 32


def to_entries(metadata: Metadata) -> dict[str, Any]:
    """Return the entries to store in an export."""
    settings = asdict(metadata)
    stride = settings.pop("stride")
    names = dict(enumerate(settings.pop("names")))
    return {"stride": stride, "names": names, JSON_KEY: json.dumps(settings, default=str)}


def from_entries(entries: Mapping[str, Any]) -> Metadata:
    """Read what `to_entries` gave, or the same with its values as text. `names` is empty if there are none."""
    try:
        names = _read_names(entries.get("names", []))
        stride = int(entries.get("stride", DEFAULT_STRIDE))
        settings = json.loads(entries.get(JSON_KEY, "{}"))
        known = {field.name: settings[field.name] for field in fields(Metadata) if settings.get(field.name) is not None}
        return Metadata(names, stride, **known)
    except (ValueError, TypeError, AttributeError) as error:
        raise ValueError(f"its metadata is damaged: {error}") from error


def _read_names(stored: object) -> list[str]:
    """Read a list of names or a dict of them by index, either of which may be written as text."""
    names = literal(stored)
    if isinstance(names, dict):
        names = [names[index] for index in sorted(names, key=int)]
    if not isinstance(names, list):
        raise ValueError("names is not a list")
    return [str(name) for name in names]
