"""Check a part's labels against its images and the class names, and mend what has only one reading."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...utils.errors import InputError, suggestion
from ..files.bulk import map_files, or_error
from ..files.scan_cache import Fields, cached
from ..formats.annotations import AREA, BOX, IMAGE, KIND, PLACE, WORD, Word, shown
from ..images import image_size
from ..layout.label_sources import Findings, Part
from ..limits import MAX_OBJECTS_AN_IMAGE

MAX_OVERSHOOT = 0.1  # of the image's side
_ROUNDING = 1e-4
_MAX_SUGGESTIONS = 20  # each one searches all the names


@dataclass
class Rows:
    """Checked labels, in file order."""

    image: np.ndarray  # (rows,) int64
    classes: np.ndarray  # (rows,) int64
    boxes: np.ndarray  # (rows, 4) float32: cx, cy, w, h, normalised
    kinds: np.ndarray  # (rows,) uint8
    areas: np.ndarray  # (rows,) float32 in pixels


class PartChecker:
    """Gives a part's image `sizes`, which images are `good`, and their `rows`. The rest goes into `findings`."""

    def __init__(self, part: Part, names: Sequence[str], findings: Findings) -> None:
        self.part, self.names, self.repairs = part, names, findings.repairs
        self.table = part.annotations.table
        self.image = self.table[:, IMAGE].astype(np.int64)
        measured = cached(f"sizes {part.key}", part.images, lambda: _measure(part.images))
        self.sizes: np.ndarray = measured["sizes"]
        self.problems: list[tuple[int, str]] = [*measured["problems"], *part.annotations.problems]
        self.repairs.update(part.annotations.repairs)

        self._limit_objects()
        classes, frames = self._classes(), self._frames()
        corners = self._corners(frames)
        self.good = np.ones(len(part.images), bool)
        self.good[[image for image, _ in self.problems if image >= 0]] = False
        findings.problems += [message for _, message in sorted(self.problems, key=lambda problem: problem[0])]
        self.rows = self._mended_rows(classes, corners, frames)

    def _report(self, row: int, message: str) -> None:
        image, place = int(self.image[row]), int(self.table[row, PLACE])
        where = f": annotation {place}" if self.part.format == "coco" else f":{place}"
        self.problems.append((image, f"{self.part.files[image]}{where}: {message}"))

    def _limit_objects(self) -> None:
        counts = np.bincount(self.image)
        for image in np.flatnonzero(counts > MAX_OBJECTS_AN_IMAGE).tolist():
            message = f"{counts[image]:,} labels on one image is past the limit of {MAX_OBJECTS_AN_IMAGE:,}"
            self.problems.append((image, f"{self.part.files[image]}: {message}"))

    def _classes(self) -> np.ndarray:
        index: dict[Word, int] = {word: i for i, name in enumerate(self.names) for word in (i, name)}
        words = self.part.annotations.words
        word_of_row = self.table[:, WORD].astype(np.int64)
        classes = np.array([index.get(word, -1) for word in words], np.int64)[word_of_row]
        for count, row in enumerate(np.flatnonzero(classes < 0).tolist()):
            word = words[word_of_row[row]]
            if isinstance(word, int):
                self._report(row, f"class {shown(word)} is out of range: the classes are 0 to {len(self.names) - 1}")
            else:
                hint = suggestion(word[:100], self.names) if count < _MAX_SUGGESTIONS else ""
                self._report(row, f"class {shown(word)} is not in names.{hint}")
        return classes

    def _frames(self) -> np.ndarray:
        """Return the (images, 2) size that each image's pixel coordinates refer to; NaN where that is unknown."""
        actual = np.where(self.sizes > 0, self.sizes, np.nan)
        stated = self.part.annotations.stated_sizes
        differs = (stated > 0).all(1) & (self.sizes > 0).all(1) & (stated != self.sizes).any(1)
        frames = np.where(differs[:, None], stated, actual)
        for image in np.flatnonzero(differs).tolist():
            (width, height), (real_width, real_height) = stated[image].tolist(), self.sizes[image].tolist()
            # Resizing rounds each side to a whole pixel.
            if abs(width * real_height - height * real_width) < max(width + height, real_width + real_height) < np.inf:
                self.repairs["resized images with their labels scaled"] += 1
                continue
            turned = "; it may have been labelled without its EXIF rotation" if width == real_height else ""
            message = f"gives {self.part.images[image]} as {width:g}x{height:g}, but it is {real_width}x{real_height}"
            self.problems.append((image, f"{self.part.files[image]}: {message}{turned}"))
            frames[image] = np.nan
        return frames

    def _corners(self, frames: np.ndarray) -> np.ndarray:
        """Return normalised x1, y1, x2, y2 as (4, rows), and report the boxes that cannot be right."""
        typed = np.ascontiguousarray(self.table[:, BOX].T)
        first, second = typed[:2], typed[2:]
        with np.errstate(all="ignore"):
            if self.part.format == "yolo":
                corners = np.concatenate([first - second / 2, first + second / 2])
            else:
                corners = np.concatenate([first, second if self.part.format == "voc" else first + second])
                corners /= np.tile(frames.T[:, self.image], (2, 1))
            not_finite = ~np.isfinite(typed).all(0)
            inside_out = (corners[2] < corners[0]) | (corners[3] < corners[1])
            outside = np.abs(corners - 0.5).max(0) > 0.5 + MAX_OVERSHOOT + _ROUNDING
        wrong = not_finite | inside_out | outside
        if self.part.format != "yolo":
            # An image with only fractions is a converter's mistake; one such box among others is a stray click.
            has_pixels = np.bincount(self.image, (typed > 1).any(0), len(frames)) > 0
            wrong |= ~has_pixels[self.image] & ((typed > 0) & (typed < 1)).any(0)
        for row in np.flatnonzero(wrong).tolist():
            values = typed[:, row].tolist()
            if not all(map(math.isfinite, values)):
                fault = "holds a value that is not a finite number"
            elif inside_out[row]:
                fault = "has a negative width or height"
            elif not outside[row]:
                fault = "looks normalised, but this format takes pixels"
            elif self.part.format == "yolo" and max(values) > 2:
                fault = "looks like pixels; divide by the image's width and height"
            else:
                fault = f"reaches more than {MAX_OVERSHOOT:.0%} outside the image"
            self._report(row, f"the box {' '.join(f'{value:g}' for value in values)} {fault}")
        return corners

    def _mended_rows(self, classes: np.ndarray, corners: np.ndarray, frames: np.ndarray) -> Rows:
        rows = np.flatnonzero(self.good[self.image])
        corners = corners[:, rows]
        overshoots = (np.abs(corners - 0.5) > 0.5 + _ROUNDING).any(0)
        corners = corners.clip(0, 1)
        boxes = np.concatenate([(corners[:2] + corners[2:]) / 2, corners[2:] - corners[:2]]).astype(np.float32)
        has_size = (boxes[2:] > 0).all(0)
        self.repairs["boxes clipped to the image"] += int((overshoots & has_size).sum())
        self.repairs["zero-size boxes dropped"] += int((~has_size).sum())
        rows, boxes = rows[has_size], boxes[:, has_size]

        image, stated_area = self.image[rows], self.table[rows, AREA]
        pixels = self.sizes.prod(1, dtype=float)
        with np.errstate(all="ignore"):
            scaled_area = (stated_area * (pixels / frames.prod(1))[image]).astype(np.float32)
        is_stated = np.isfinite(scaled_area) & (scaled_area > 0)
        areas = np.where(is_stated, scaled_area, boxes[2] * boxes[3] * pixels[image]).astype(np.float32)
        return Rows(image, classes[rows], boxes.T, self.table[rows, KIND].astype(np.uint8), areas)


def _measure(images: Sequence[str]) -> Fields:
    sizes, problems = np.zeros((len(images), 2), np.int32), []
    measure = or_error(lambda path: image_size(path) if path else (0, 0))
    for index, size in enumerate(map_files(measure, images, "Reading image sizes")):
        if isinstance(size, InputError):
            problems.append((index, str(size)))
        else:
            sizes[index] = size
    return {"sizes": sizes, "problems": problems}
