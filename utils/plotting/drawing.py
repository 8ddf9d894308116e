"""The one drawer of boxes and labels. Pillow sets the text, so a name in any script is readable."""

import colorsys
import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from .fonts import font_for

Colour = tuple[int, int, int]
MAX_LABEL_CHARACTERS = 80
_GOLDEN_TURN = 0.381966  # steps round the hue circle that keep any few classes far apart


def class_colour(index: int) -> Colour:
    """Return a class's RGB colour, the same in every picture."""
    saturation, value = ((0.85, 1.0), (0.95, 0.75), (0.55, 0.95))[index // 5 % 3]
    red, green, blue = colorsys.hsv_to_rgb(index * _GOLDEN_TURN % 1, saturation, value)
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
    thickness = line_thickness or max(round((height + width) / 700), 1)
    font_size = min(7 + 4 * thickness, max(height // 12, 10))
    objects: dict[tuple[float, ...], list[tuple[str, Colour]]] = {}
    for index, (*box, confidence, label) in enumerate(np.asarray(rows, float).reshape(-1, 6).tolist()):
        if not all(map(math.isfinite, box)):
            continue
        tags = objects.setdefault(tuple(box), [])
        text = " ".join(str(names[int(label)]).split())[:MAX_LABEL_CHARACTERS]
        if track_ids is not None and track_ids[index] >= 0 and not tags:
            text = f"#{track_ids[index]} {text}"
        if confidences and not math.isnan(confidence):
            text = f"{text} {confidence:.2f}"
        tags.append((text, class_colour(int(label))))
    placed = [([round(edge) for edge in box], tags) for box, tags in reversed(objects.items())]
    for corners, tags in placed:
        _outline(canvas, corners, thickness, tags[0][1])
    for corners, tags in placed if labels else ():
        _stack(canvas, corners, [_tag(text, colour, font_size) for text, colour in tags])
    return canvas


def _outline(canvas: np.ndarray, corners: Sequence[int], thickness: int, colour: Colour) -> None:
    """Draw inside the box, so that one at the image's edge keeps all four sides."""
    left, top, right, bottom = corners
    inside = canvas[max(top, 0) : max(bottom, top + 1, 0), max(left, 0) : max(right, left + 1, 0)]
    inside[:thickness] = inside[-thickness:] = inside[:, :thickness] = inside[:, -thickness:] = colour


def _stack(canvas: np.ndarray, corners: Sequence[int], tags: Sequence[np.ndarray]) -> None:
    """Paste the tags above the box or, without room there, inside it, and always within the image."""
    height, width = canvas.shape[:2]
    left, top, right, bottom = corners
    if right < 0 or bottom < 0 or left > width or top > height:
        return
    total = sum(len(tag) for tag in tags)
    y = top - total if top >= total else max(top, 0)
    for tag in tags:
        x = max(min(left, width - tag.shape[1]), 0)
        area = canvas[y : y + len(tag), x : x + tag.shape[1]]
        area[:] = tag[: area.shape[0], : area.shape[1]]
        y += len(tag)


@lru_cache(maxsize=1024)
def _tag(text: str, colour: Colour, size: int) -> np.ndarray:
    """Return (h, w, 3) of text on its colour. Frames repeat their labels, and setting text is the slow part."""
    font, margin = _font(font_for(text), size), max(size // 6, 1)
    tag = Image.new("RGB", (math.ceil(font.getlength(text)) + 2 * margin, round(size * 1.25)), colour)
    ink = "black" if np.dot(colour, (0.299, 0.587, 0.114)) > 140 else "white"
    ImageDraw.Draw(tag).text((margin, round(size * 0.98)), text, ink, font, anchor="ls")
    return np.asarray(tag)


@lru_cache(maxsize=32)
def _font(path: Path, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, size)
