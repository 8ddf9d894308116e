"""detections.json and detections.csv. Both are written as frames arrive, so memory stays flat."""

import csv
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ...data.sources.frames import Frame
from ...data.sources.ultralytics_adapter import NO_TRACK
from ...utils.files import spreadsheet_text
from .rows import FrameResult

CORNER_COLUMNS = ("x1", "y1", "x2", "y2")
CSV_COLUMNS = ("source", "frame", "seconds", "class", "name", "confidence", *CORNER_COLUMNS, "track_id")
CONFIDENCE_DECIMALS = 5


class JsonTable:
    """An array with one object per line: one for every frame, with detections or without."""

    def __init__(self, path: Path, names: Mapping[int, str]) -> None:
        self._names = names
        self._separator = "\n"
        self._file = path.open("w", encoding="utf-8")
        self._file.write("[")

    def add(self, result: FrameResult) -> None:
        frame = result.frame
        height, width, _ = frame.image.shape
        entry = {"source": frame.source.label, **_position(frame), "width": width, "height": height}
        if result.detections.truncated:
            entry["truncated"] = True
        entry["detections"] = list(_records(result, self._names))
        self._file.write(self._separator + json.dumps(entry, ensure_ascii=False))
        self._file.flush()
        self._separator = ",\n"

    def close(self) -> None:
        with self._file:
            self._file.write("\n]\n")


class CsvTable:
    """One row per detection."""

    def __init__(self, path: Path, names: Mapping[int, str]) -> None:
        self._names = {index: spreadsheet_text(name) for index, name in names.items()}
        self._file = path.open("w", encoding="utf-8", newline="")
        self._writer = csv.DictWriter(self._file, CSV_COLUMNS)
        self._writer.writeheader()

    def add(self, result: FrameResult) -> None:
        place = {"source": spreadsheet_text(result.frame.source.label), **_position(result.frame)}
        for record in _records(result, self._names):
            corners = dict(zip(CORNER_COLUMNS, record.pop("box"), strict=True))
            self._writer.writerow(place | record | corners)
        self._file.flush()

    def close(self) -> None:
        self._file.close()


def _position(frame: Frame) -> dict[str, float]:
    """Return a frame's place in its video or stream. A still image has none."""
    if frame.number is None:
        return {}
    return {"frame": frame.number, "seconds": round(frame.seconds, 3)}


def _records(result: FrameResult, names: Mapping[int, str]) -> Iterator[dict[str, Any]]:
    for index, (*box, confidence, label) in enumerate(result.rows.tolist()):
        record = {
            "class": int(label),
            "name": names[int(label)],
            "confidence": round(confidence, CONFIDENCE_DECIMALS),
            "box": [round(edge, 2) for edge in box],
        }
        if result.track_ids is not None:
            track_id = int(result.track_ids[index])
            record["track_id"] = None if track_id == NO_TRACK else track_id
        yield record
