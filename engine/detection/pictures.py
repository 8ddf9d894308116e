"""Pictures and videos made from detections: crops, feature-map sheets and their files."""

import errno
import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np

CROP_MARGIN = 5  # pixels a side, after growing the box by CROP_GAIN
CROP_GAIN = 1.02
SHEET_CHANNELS, SHEET_COLUMNS, SHEET_TILE = 32, 8, 200
_WRITABLE = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")


def picture_suffix(original: str) -> str:
    """A drawn image keeps its source's format where that is a common one."""
    return original if original.lower() in _WRITABLE else ".jpg"


def save_picture(image: np.ndarray, path: Path) -> None:
    """Write (h, w, 3) uint8 RGB in the format that the suffix names."""
    encoded, data = cv2.imencode(path.suffix.lower(), cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
    if not encoded:
        raise OSError(errno.EFBIG, f"{image.shape[1]} x {image.shape[0]} pixels do not fit this format", str(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.data)


def cut_out(image: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Return a copy of the pixels of an xyxy box with a small margin, as far as the image has them."""
    centre, half = (box[:2] + box[2:4]) / 2, (box[2:4] - box[:2]) * CROP_GAIN / 2 + CROP_MARGIN
    left, top, right, bottom = np.concatenate([centre - half, centre + half]).clip(0).astype(int)
    return image[top:bottom, left:right].copy()


def feature_sheet(features: np.ndarray) -> np.ndarray:
    """Return an RGB grid of the first channels of (channels, h, w), each stretched to its own range."""
    scale = SHEET_TILE / max(features.shape[1:])
    size = max(round(features.shape[2] * scale), 1), max(round(features.shape[1] * scale), 1)
    tiles = []
    for channel in features[:SHEET_CHANNELS]:
        grey = ((channel - channel.min()) / (np.ptp(channel) or 1) * 255).astype(np.uint8)
        tile = cv2.resize(grey, size, interpolation=cv2.INTER_NEAREST if scale > 1 else cv2.INTER_AREA)
        tiles.append(np.pad(cv2.applyColorMap(tile, cv2.COLORMAP_VIRIDIS)[..., ::-1], ((1, 1), (1, 1), (0, 0))))
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % SHEET_COLUMNS)
    return np.vstack([np.hstack(tiles[start : start + SHEET_COLUMNS]) for start in range(0, len(tiles), SHEET_COLUMNS)])


def count_classes(rows: np.ndarray, names: Mapping[int, str]) -> str:
    """Return a phrase such as "3 person, 1 bus" for (n, 6) rows."""
    counts = Counter(rows[:, 5].astype(int).tolist())
    return ", ".join(f"{counts[label]} {names[label]}" for label in sorted(counts)) or "no detections"


class VideoFile:
    """An MP4 that takes its size from its first picture. It is playable once closed."""

    def __init__(self, path: Path, fps: float, first: np.ndarray) -> None:
        self._path, self._fps, self._written = path, fps, 0
        height, width = first.shape[:2]
        self._size = width + width % 2, height + height % 2  # the codec halves its colour planes
        self._last: np.ndarray | None = None
        path.parent.mkdir(parents=True, exist_ok=True)
        codec = cv2.VideoWriter.fourcc(*"mp4v")  # the one MP4 codec in every build of OpenCV
        self._writer = cv2.VideoWriter(os.path.abspath(path), cv2.CAP_FFMPEG, codec, fps, self._size)
        if not self._writer.isOpened():
            raise OSError(errno.EIO, f"cannot start a {width} x {height} video at {fps:g} frames a second", str(path))

    def add(self, picture: np.ndarray, seconds: float | None = None) -> None:
        """Append (h, w, 3) RGB. With `seconds`, keep to real time: hold the last picture until then, or skip this."""
        due = self._written if seconds is None else round(seconds * self._fps)
        if due < self._written - self._fps:  # frames arrive in bursts, so only a second's lead is too much
            return
        while self._last is not None and self._written < due:
            self._write(self._last)
        if picture.shape[1::-1] != self._size:
            picture = cv2.resize(picture, self._size)
        self._last = cv2.cvtColor(picture, cv2.COLOR_RGB2BGR)
        self._write(self._last)

    def _write(self, picture: np.ndarray) -> None:
        if self._writer.write(picture) is False:  # OpenCV 4 returns nothing
            raise OSError(errno.EIO, "cannot write to the video; the disk may be full", str(self._path))
        self._written += 1

    def close(self) -> None:
        self._writer.release()
