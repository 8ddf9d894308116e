"""YOLO text: one row a label, `class cx cy w h [confidence]` or `class x1 y1 x2 y2 x3 y3 ...`, all normalised."""

import math
import re
from collections.abc import Sequence

import numpy as np

from ...utils.errors import InputError
from ..files.bulk import map_files, or_error
from ..files.text import read_text
from ..limits import MAX_LABEL_FILE_BYTES, MAX_OBJECTS_AN_IMAGE
from .annotations import Annotations, Collector, Word, number, shown
from .poses import PoseTally

_MAX_WORDS_IN_A_NAME = 12
_POSE_ADVICE = "Give the dataset YAML a `kpt_shape` such as [17, 3], or `kpt_shape: []` if they are polygons"


def format_rows(
    classes: Sequence[int] | np.ndarray,
    boxes: np.ndarray,
    confidences: np.ndarray | None = None,
    track_ids: np.ndarray | None = None,
) -> str:
    """Return the text of one image's label file: `class cx cy w h [confidence] [track id]` per row.

    `boxes` is (n, 4): cx, cy, w, h, from 0 to 1. The other arguments are (n,).
    """
    template = "%d %.6f %.6f %.6f %.6f"
    columns = [np.asarray(classes), np.reshape(boxes, (-1, 4))]
    if confidences is not None:
        template += " %.6f"
        columns.append(confidences)
    if track_ids is not None:
        template += " %d"
        columns.append(track_ids)
    return "".join(template % tuple(row) + "\n" for row in np.column_stack(columns).tolist())


def read_yolo(files: Sequence[str], names: Sequence[str], keypoints: bool | None) -> Annotations:
    """Read one label file an image, "" where it has none.

    With `keypoints`, values after the box are passed over. If it is None, rows that look like a pose's are refused.
    """
    collector = Collector(len(files))
    parser = _RowParser(collector, names, bool(keypoints))
    first_pose = ""
    for image, lines in enumerate(map_files(or_error(_read_lines), files, "Reading labels")):
        if isinstance(lines, InputError):
            collector.problems.append((image, str(lines)))
            continue
        for line_number, line in enumerate(lines, 1):
            try:
                if row := parser.parse(line):
                    collector.add(image, line_number, *row)
            except ValueError as error:
                collector.problems.append((image, f"{files[image]}:{line_number}: {error}"))
            if parser.poses.is_evident and not first_pose:
                first_pose = f"{files[image]}:{line_number}"
    annotations = collector.finish()
    if keypoints is None and parser.poses.prevail(len(annotations.table)):
        raise InputError(f"{first_pose}: the rows look like boxes with keypoints. {_POSE_ADVICE}")
    return annotations


def _read_lines(file: str) -> list[str]:
    lines = read_text(file, MAX_LABEL_FILE_BYTES).splitlines() if file else []
    if len(lines) > MAX_OBJECTS_AN_IMAGE:
        raise InputError(f"{file}: {len(lines):,} rows is past the limit of {MAX_OBJECTS_AN_IMAGE:,} an image")
    return lines


class _RowParser:
    def __init__(self, collector: Collector, names: Sequence[str], keypoints: bool) -> None:
        self.repairs = collector.repairs
        self.names = {" ".join(_fields(name)): name for name in names}
        self.number_like_names = {name for name in names if re.fullmatch(r"0\d+|nan|inf|infinity", name, re.IGNORECASE)}
        self.keypoints = keypoints
        self.poses = PoseTally()

    def parse(self, line: str) -> tuple[Word, Sequence[float]] | None:
        """Return a row's class and `cx, cy, w, h`, or None for a blank or a comment."""
        try:  # nearly every row is this plain
            index, x, y, width, height = line.split()
            if "_" not in line and index not in self.number_like_names:
                return int(index), (float(x), float(y), float(width), float(height))
        except ValueError:
            pass
        fields = _fields(line)
        if not fields:
            return None
        word, used = self.class_word(fields)
        return word, self.box(_numbers(fields[used:]), line)

    def class_word(self, fields: list[str]) -> tuple[Word, int]:
        """Return the class that starts a row, and how many fields it takes. A plain number is always an index."""
        try:
            index = None if fields[0] in self.number_like_names else number(fields[0], "class")
        except ValueError:
            index = None
        if index is None or (len(fields) > 1 and fields[1][0].isalpha()):
            for used in range(min(len(fields) - 4, _MAX_WORDS_IN_A_NAME), 0, -1):
                if name := self.names.get(" ".join(fields[:used])):
                    return name, used
        if index is None:
            used = next((n for n, field in enumerate(fields) if n and not field[0].isalpha()), 1)
            return " ".join(fields[:used]), used
        if not index.is_integer():
            raise ValueError(f"class {fields[0]} is not a whole number")
        return int(index), 1

    def box(self, values: list[float], line: str) -> Sequence[float]:
        count = len(values)
        if count == 4 or (self.keypoints and count > 4):
            return values[:4]
        if count == 5:
            if not 0 <= values[4] <= 1:
                raise ValueError(f"the sixth column is {values[4]:g}, which is not a confidence from 0 to 1")
            self.repairs["confidences ignored"] += 1
            return values[:4]
        if count > 5:
            self.poses.add(values)
        if count < 4 or count % 2:
            raise ValueError(
                f"{shown(line.strip())} has {count} numbers after the class, not 4 (a box) or 3+ pairs (a polygon)"
            )
        if not math.isfinite(sum(values)):
            raise ValueError(f"{shown(line.strip())} holds a value that is not a finite number")
        self.repairs["polygons read as boxes"] += 1
        left, right, top, bottom = min(values[::2]), max(values[::2]), min(values[1::2]), max(values[1::2])
        return (left + right) / 2, (top + bottom) / 2, right - left, bottom - top


def _fields(line: str) -> list[str]:
    """Split at spaces, tabs, semicolons and commas. Commas are decimal ones where the row is whole without them."""
    if line.lstrip().startswith("#"):
        return []
    line = line.partition(" #")[0].replace(";", " ").replace('"', " ")
    fields = line.split()
    if "," not in line:
        return fields
    decimal_commas = len(fields) >= 5 and not any("." in f or f[0] == "," or f[-1] == "," for f in fields[-4:])
    if decimal_commas:
        return fields
    if ",," in "".join(fields).rstrip(","):  # an empty cell would shift the later columns
        return [cell.strip() or "(empty)" for cell in line.rstrip(", \t").split(",")]
    return line.replace(",", " ").split()


def _numbers(fields: list[str]) -> list[float]:
    return [number(field, "the value") for field in fields]
