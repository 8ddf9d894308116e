"""Contact sheets: several images with their boxes, in a grid."""

import math
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..columns import Detection
from .drawing import draw_detections
from .fonts import font_for

SHEET_IMAGES = 16
TILE_SIDE = 400  # pixels
TILE_MARGIN = 2
TITLE_FONT_SIZE = 12
TITLE_MARGIN = 3
MAX_TITLE_CHARACTERS = 50
JPEG_QUALITY = 90


def plot_sheet(
    path: Path,
    images: Sequence[np.ndarray],
    rows: Sequence[np.ndarray],
    names: Sequence[str],
    titles: Sequence[str] | None = None,
) -> None:
    """Save a contact sheet of RGB images with their (n, 6) x1, y1, x2, y2, confidence (NaN for labels), class rows."""
    tiles = [_tile(image, own_rows, names) for image, own_rows in zip(images, rows, strict=True)]
    if titles:
        for tile, title in zip(tiles, titles, strict=True):
            _write_title(tile, title[:MAX_TITLE_CHARACTERS])

    column_count = math.ceil(math.sqrt(len(tiles)))
    row_count = math.ceil(len(tiles) / column_count)
    cell_width = max(tile.width for tile in tiles) + 2 * TILE_MARGIN
    cell_height = max(tile.height for tile in tiles) + 2 * TILE_MARGIN
    sheet = Image.new("RGB", (column_count * cell_width, row_count * cell_height), "white")
    for index, tile in enumerate(tiles):
        row, column = divmod(index, column_count)
        sheet.paste(tile, (column * cell_width + TILE_MARGIN, row * cell_height + TILE_MARGIN))
    sheet.save(path, quality=JPEG_QUALITY)


def with_longest_side(image: np.ndarray, side: int) -> np.ndarray:
    """Return an (h, w, 3) image, enlarged or reduced so that its longest side has this many pixels."""
    height, width = image.shape[:2]
    scale = side / max(height, width)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    return cv2.resize(image, size, interpolation=interpolation)


def _tile(image: np.ndarray, rows: np.ndarray, names: Sequence[str]) -> Image.Image:
    scaled_rows = rows.astype(float)
    scaled_rows[:, Detection.BOX] *= TILE_SIDE / max(image.shape[:2])
    drawn = draw_detections(with_longest_side(image, TILE_SIDE), scaled_rows, names, line_thickness=1)
    return Image.fromarray(drawn)


def _write_title(tile: Image.Image, title: str) -> None:
    font = ImageFont.truetype(font_for(title), TITLE_FONT_SIZE)
    bottom_left = TITLE_MARGIN, tile.height - TITLE_MARGIN
    one_line = " ".join(title.split())
    ImageDraw.Draw(tile).text(bottom_left, one_line, "white", font, anchor="ld", stroke_width=1, stroke_fill="black")
