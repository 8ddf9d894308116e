"""The videos that a detection run saves."""

import errno
import os
from pathlib import Path

import cv2
import numpy as np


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
