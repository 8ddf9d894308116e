"""detections.json and detections.csv. Both are written as frames arrive, so memory stays flat."""

import csv
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...data.sources.frames import Frame

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass
class Finding:
    """A frame and what was found in it."""

    frame: Frame
    rows: np.ndarray  # (n, 6): x1, y1, x2, y2, confidence, class
    track_ids: np.ndarray | None = None  # (n,); -1 where an object has none yet

    def records(self, names: Mapping[int, str]) -> Iterator[dict[str, Any]]:
        for index, (*box, confidence, label) in enumerate(self.rows.tolist()):
            record = {"class": int(label), "name": names[int(label)], "confidence": round(confidence, 5)}
            record["box"] = [round(edge, 2) for edge in box]
            if self.track_ids is not None:
                record["track_id"] = int(self.track_ids[index]) if self.track_ids[index] >= 0 else None
            yield record


class JsonTable:
    """An array with one object a line: one for every frame, with detections or without."""

    def __init__(self, path: Path, names: Mapping[int, str]) -> None:
        self._file, self._names, self._separator = path.open("w", encoding="utf-8"), names, "\n"
        self._file.write("[")

    def add(self, finding: Finding) -> None:
        frame = finding.frame
        entry: dict[str, Any] = {"source": frame.source.label}
        if frame.number is not None:
            entry |= {"frame": frame.number, "seconds": round(frame.seconds, 3)}
        entry |= {"width": frame.image.shape[1], "height": frame.image.shape[0]}
        entry["detections"] = list(finding.records(self._names))
        self._file.write(self._separator + json.dumps(entry, ensure_ascii=False))
        self._file.flush()
        self._separator = ",\n"

    def close(self) -> None:
        with self._file:
            self._file.write("\n]\n")


class CsvTable:
    """One row a detection."""

    def __init__(self, path: Path, names: Mapping[int, str]) -> None:
        self._file = path.open("w", encoding="utf-8", newline="")
        self._names = {index: _as_text(name) for index, name in names.items()}
        columns = "source frame seconds class name confidence x1 y1 x2 y2 track_id".split()
        self._writer = csv.DictWriter(self._file, columns)
        self._writer.writeheader()

    def add(self, finding: Finding) -> None:
        frame = finding.frame
        place: dict[str, Any] = {"source": _as_text(frame.source.label)}
        if frame.number is not None:
            place |= {"frame": frame.number, "seconds": round(frame.seconds, 3)}
        for record in finding.records(self._names):
            corners = dict(zip(("x1", "y1", "x2", "y2"), record.pop("box"), strict=True))
            self._writer.writerow(place | record | corners)
        self._file.flush()

    def close(self) -> None:
        self._file.close()


def _as_text(text: str) -> str:
    """A spreadsheet would run `=1+1`; an apostrophe in front keeps it text."""
    return f"'{text}" if text.lstrip(" ").startswith(_FORMULA_STARTS) else text
