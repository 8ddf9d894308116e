"""Pictures made from detections: crops, sheets of feature maps, and their files."""

import errno
from pathlib import Path

import cv2
import numpy as np

from ...data.letterbox import scaled_size
from ...utils.boxes import CENTRE, SIZE, xyxy_to_xywh

CROP_GAIN = 1.02
CROP_MARGIN = 5  # pixels on each side, after the box has grown by CROP_GAIN
SHEET_CHANNELS = 32
SHEET_COLUMNS = 8
SHEET_TILE_PIXELS = 200  # the longest side of one channel's picture
_WRITABLE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")


def picture_suffix(original: str) -> str:
    """Return a drawn image's suffix: that of its source if the format is a common one, and otherwise JPEG's."""
    return original if original.lower() in _WRITABLE_SUFFIXES else ".jpg"


def save_picture(image: np.ndarray, path: Path) -> None:
    """Write (height, width, 3) uint8 RGB in the format that the suffix names."""
    succeeded, encoded = cv2.imencode(path.suffix.lower(), cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
    if not succeeded:
        height, width, _ = image.shape
        raise OSError(errno.EFBIG, f"{width} x {height} pixels do not fit this format", str(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encoded.data)


def crop_box(image: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Return a copy of the pixels of an xyxy box (4,) with a small margin, as far as the image has them."""
    xywh = xyxy_to_xywh(box)
    half_size = xywh[SIZE] * CROP_GAIN / 2 + CROP_MARGIN
    left, top = (xywh[CENTRE] - half_size).clip(0).astype(int)
    right, bottom = (xywh[CENTRE] + half_size).clip(0).astype(int)
    return image[top:bottom, left:right].copy()


def feature_sheet(features: np.ndarray) -> np.ndarray:
    """Return an RGB grid of the first channels of (channels, height, width)."""
    tiles = [_channel_tile(channel) for channel in features[:SHEET_CHANNELS]]
    while len(tiles) % SHEET_COLUMNS:
        tiles.append(np.zeros_like(tiles[0]))
    rows = [np.hstack(tiles[start : start + SHEET_COLUMNS]) for start in range(0, len(tiles), SHEET_COLUMNS)]
    return np.vstack(rows)


def _channel_tile(channel: np.ndarray) -> np.ndarray:
    """Return an RGB picture of (height, width) values, stretched over their own range, with a thin black frame."""
    value_range = np.ptp(channel) or 1
    grey = ((channel - channel.min()) / value_range * 255).astype(np.uint8)

    height, width = channel.shape
    size = scaled_size((width, height), (SHEET_TILE_PIXELS, SHEET_TILE_PIXELS))
    is_enlarged = max(height, width) < SHEET_TILE_PIXELS
    interpolation = cv2.INTER_NEAREST if is_enlarged else cv2.INTER_AREA
    grey = cv2.resize(grey, size, interpolation=interpolation)

    coloured = cv2.cvtColor(cv2.applyColorMap(grey, cv2.COLORMAP_VIRIDIS), cv2.COLOR_BGR2RGB)
    return cv2.copyMakeBorder(coloured, 1, 1, 1, 1, cv2.BORDER_CONSTANT)
