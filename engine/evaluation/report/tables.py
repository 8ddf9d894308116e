"""errors.csv and suspects.csv. Boxes are x1, y1, x2, y2 in the image's own pixels."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from ....utils.files import atomic_write, spreadsheet_text
from ...detection.tables import CORNER_COLUMNS
from .findings import Findings

ERROR_COLUMNS = ("image", "kind", "label", "prediction", "confidence", "iou", *CORNER_COLUMNS)
SUSPECT_COLUMNS = ("image", "kind", "score", "label", "suggestion", *CORNER_COLUMNS)


def write_errors(path: Path, findings: Findings) -> None:
    """Write one row per wrong detection and missed label, image by image."""
    paths, names = findings.dataset.paths.tolist(), findings.dataset.names
    rows = (
        [
            paths[error.image],
            error.kind.words,
            _name(names, error.label),
            _name(names, error.prediction),
            _score(error.confidence),
            _score(error.iou),
            *_pixels(error.box),
        ]
        for error in findings.errors
    )
    _write(path, ERROR_COLUMNS, rows)


def write_suspects(path: Path, findings: Findings) -> None:
    """Write one row per suspect, most suspicious first. The suggestion for a misplaced label is a box."""
    paths, names = findings.dataset.paths.tolist(), findings.dataset.names
    rows = []
    for suspect in findings.suspects:
        suggestion = _name(names, suspect.suggestion)
        if suspect.suggested_box:
            suggestion = " ".join(_pixels(suspect.suggested_box))
        label = _name(names, suspect.label)
        score = _score(suspect.score)
        rows.append([paths[suspect.image], suspect.kind.value, score, label, suggestion, *_pixels(suspect.box)])
    _write(path, SUSPECT_COLUMNS, rows)


def _name(names: Sequence[str], index: int | None) -> str:
    return "" if index is None else spreadsheet_text(names[index])


def _score(value: float | None) -> str:
    return "" if value is None else f"{value:.4f}"


def _pixels(box: Sequence[float]) -> list[str]:
    return [f"{max(0.0, edge):.1f}" for edge in box]


def _write(path: Path, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows(rows)
    with atomic_write(path) as file:
        file.write(text.getvalue().encode(errors="surrogateescape"))  # a file's name keeps its own bytes
