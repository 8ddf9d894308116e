"""Metadata as an export holds it: one JSON object and, beside it, `stride` and `names` for ultralytics/yolov3."""

import json
from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

from ...models.spec import literal
from ..weights.upgrade import note_split_by_name
from .base import Metadata

JSON_KEY = "yolov3"
JSON_FILE = "metadata.json"
DEFAULT_STRIDE = 32


def to_json(metadata: Metadata) -> str:
    return json.dumps(asdict(metadata))


def to_entries(metadata: Metadata) -> dict[str, Any]:
    """Return the entries for a format that ultralytics/yolov3 reads too."""
    return {"stride": metadata.stride, "names": dict(enumerate(metadata.names)), JSON_KEY: to_json(metadata)}


def from_json(text: str | bytes) -> Metadata:
    return from_entries({JSON_KEY: text})


def from_entries(entries: Mapping[str, Any]) -> Metadata:
    """Read what `to_entries` gave, or the same with its values as text. `names` is empty if there are none."""
    try:
        settings = json.loads(entries.get(JSON_KEY, "{}"))
        known = {field.name: settings[field.name] for field in fields(Metadata) if settings.get(field.name) is not None}
        known["names"] = _read_names(entries.get("names", known.get("names", [])))
        known["stride"] = int(entries.get("stride", known.get("stride", DEFAULT_STRIDE)))
        note_split_by_name(known.get("run", {}))
        return Metadata(**known)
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
