"""Drawing boxes and labels on an image. Pillow sets the text, so a name in any script is readable."""

import colorsys
import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..columns import Detection
from .fonts import font_for

Colour = tuple[int, int, int]
Corners = Sequence[int]  # left, top, right, bottom

MAX_LABEL_CHARACTERS = 80
_GOLDEN_TURN = 0.381966  # steps round the hue circle that keep any few classes far apart
_SHADES = ((0.85, 1.0), (0.95, 0.75), (0.55, 0.95))  # saturation and value
_CLASSES_PER_SHADE = 5
_PIXELS_PER_LINE_WIDTH = 700  # of an image's height plus width
_BASE_FONT_SIZE = 7
_FONT_SIZE_PER_THICKNESS = 4
_SMALLEST_FONT_SIZE = 10
_LINES_OF_TEXT_PER_IMAGE = 12  # at least, so that text does not hide a small image
_MARGINS_PER_FONT_SIZE = 6
_LUMA_WEIGHTS = (0.299, 0.587, 0.114)
_DARKEST_UNDER_BLACK_TEXT = 140
_TAG_HEIGHT, _TAG_BASELINE = 1.25, 0.98  # in font sizes


class Tag(NamedTuple):
    """A line of text at a box."""

    text: str
    colour: Colour


def class_colour(index: int) -> Colour:
    """Return a class's RGB colour, the same in every picture."""
    saturation, value = _SHADES[index // _CLASSES_PER_SHADE % len(_SHADES)]
    hue = index * _GOLDEN_TURN % 1
    red, green, blue = colorsys.hsv_to_rgb(hue, saturation, value)
    return round(red * 255), round(green * 255), round(blue * 255)


def draw_detections(
    image: np.ndarray,
    rows: np.ndarray,
    names: Sequence[str] | Mapping[int, str],
    *,
    line_thickness: int | None = None,
    labels: bool = True,
    confidences: bool = True,
    track_ids: np.ndarray | None = None,
) -> np.ndarray:
    """Return a copy of an (h, w, 3) uint8 RGB image with (n, 6) rows of x1, y1, x2, y2, confidence, class drawn on it.

    Rows with identical coordinates are one box with its labels stacked; earlier rows are drawn on top. A NaN confidence
    is not shown, nor is a negative one of `track_ids` (n,). Without `line_thickness`, it suits the image's size.
    """
    canvas = np.array(image, order="C")
    height, width = canvas.shape[:2]
    thickness = line_thickness or max(round((height + width) / _PIXELS_PER_LINE_WIDTH), 1)
    largest_font_size = max(height // _LINES_OF_TEXT_PER_IMAGE, _SMALLEST_FONT_SIZE)
    font_size = min(_BASE_FONT_SIZE + _FONT_SIZE_PER_THICKNESS * thickness, largest_font_size)

    tags_by_box: dict[tuple[float, ...], list[Tag]] = {}
    table = np.asarray(rows, float).reshape(-1, Detection.COLUMNS)
    for index, (*box, confidence, label) in enumerate(table.tolist()):
        if not all(map(math.isfinite, box)):
            continue
        tags = tags_by_box.setdefault(tuple(box), [])
        words = str(names[int(label)]).split()
        text = " ".join(words)[:MAX_LABEL_CHARACTERS]
        if track_ids is not None and track_ids[index] >= 0 and not tags:
            text = f"#{track_ids[index]} {text}"
        if confidences and not math.isnan(confidence):
            text = f"{text} {confidence:.2f}"
        tags.append(Tag(text, class_colour(int(label))))

    back_to_front = [(list(map(round, box)), tags) for box, tags in reversed(tags_by_box.items())]
    for corners, tags in back_to_front:
        _draw_outline(canvas, corners, thickness, tags[0].colour)
    if labels:
        for corners, tags in back_to_front:
            _stack_tags(canvas, corners, [_tag_pixels(tag, font_size) for tag in tags])
    return canvas


def _draw_outline(canvas: np.ndarray, corners: Corners, thickness: int, colour: Colour) -> None:
    """Draw inside the box, so that one at the image's edge keeps all four sides."""
    left, top, right, bottom = corners
    rows = slice(max(top, 0), max(bottom, top + 1, 0))
    columns = slice(max(left, 0), max(right, left + 1, 0))
    inside = canvas[rows, columns]
    inside[:thickness] = colour
    inside[-thickness:] = colour
    inside[:, :thickness] = colour
    inside[:, -thickness:] = colour


def _stack_tags(canvas: np.ndarray, corners: Corners, tags: Sequence[np.ndarray]) -> None:
    """Paste the tags above the box or, without room there, inside it, and always within the image."""
    height, width = canvas.shape[:2]
    left, top, right, bottom = corners
    if right < 0 or bottom < 0 or left > width or top > height:
        return
    y = top - sum(len(tag) for tag in tags)
    if y < 0:
        y = max(top, 0)
    for tag in tags:
        tag_height, tag_width = tag.shape[:2]
        x = max(min(left, width - tag_width), 0)
        area = canvas[y : y + tag_height, x : x + tag_width]
        visible_height, visible_width = area.shape[:2]
        area[:] = tag[:visible_height, :visible_width]
        y += tag_height


@lru_cache(maxsize=1024)
def _tag_pixels(tag: Tag, font_size: int) -> np.ndarray:
    """Return (h, w, 3) of text on its colour. Frames repeat their labels, and setting text is the slow part."""
    font = _font(font_for(tag.text), font_size)
    margin = max(font_size // _MARGINS_PER_FONT_SIZE, 1)
    width = math.ceil(font.getlength(tag.text)) + 2 * margin
    picture = Image.new("RGB", (width, round(font_size * _TAG_HEIGHT)), tag.colour)
    is_light = np.dot(tag.colour, _LUMA_WEIGHTS) > _DARKEST_UNDER_BLACK_TEXT
    ink = "black" if is_light else "white"
    baseline = round(font_size * _TAG_BASELINE)
    ImageDraw.Draw(picture).text((margin, baseline), tag.text, ink, font, anchor="ls")
    return np.asarray(picture)


@lru_cache(maxsize=32)
def _font(path: Path, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, size)
