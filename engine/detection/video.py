"""The videos that a detection run saves: H.264 in MP4, which browsers play. OpenCV's wheels cannot encode it."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np

from ...utils.optional import require

# x264's quickest preset. At this quality, files are smaller than OpenCV's MPEG-4 and no less faithful.
X264_OPTIONS = {"preset": "ultrafast", "crf": "25"}
MAX_RATE_DENOMINATOR = 2**16
MAX_LEAD_SECONDS = 1  # live frames arrive in bursts, so the video may run this far ahead of the clock

# FFmpeg's codes for the colours that OpenCV's RGB to YUV gives. Without them, players assume others for HD.
BT601_MATRIX = 6
BT709_PRIMARIES = 1
SRGB_TRANSFER = 13
LIMITED_RANGE = 1


class VideoFile:
    """An MP4 that takes its size from its first picture. It is playable once closed.

    A `live` video keeps to the clock, whichever frames it is given.
    """

    def __init__(self, path: Path, fps: float, first: np.ndarray, live: bool = False) -> None:
        # On Linux, importing av before cv2 makes OpenCV's windows hang.
        self._av = require("av", "saving a video")
        self._path = path
        self._fps = fps
        self._live = live
        height, width, _ = first.shape
        self._size = width + width % 2, height + height % 2  # the codec halves its colour planes
        self._frames_written = 0
        self._last_planes: np.ndarray | None = None

        # With its index first, a video plays while it downloads. Moving the index copies the whole file, which a
        # long live run has no time for when it is told to stop.
        muxer_options = {} if live else {"movflags": "faststart"}
        path.parent.mkdir(parents=True, exist_ok=True)
        with self._naming_errors():
            self._container = self._av.open(os.path.abspath(path), "w", format="mp4", container_options=muxer_options)
            rate = Fraction(fps).limit_denominator(MAX_RATE_DENOMINATOR)
            self._stream = self._container.add_stream("h264", rate, options=dict(X264_OPTIONS))
            codec = self._stream.codec_context
            codec.width, codec.height = self._size
            codec.pix_fmt = "yuv420p"
            codec.thread_type = "FRAME"
            codec.colorspace = BT601_MATRIX
            codec.color_primaries = BT709_PRIMARIES
            codec.color_trc = SRGB_TRANSFER
            codec.color_range = LIMITED_RANGE
            self._container.start_encoding()

    def add(self, picture: np.ndarray, seconds: float) -> None:
        """Append (height, width, 3) RGB, which was seen `seconds` after the first picture."""
        if self._live:
            due = round(seconds * self._fps)
            if self._frames_written - due > MAX_LEAD_SECONDS * self._fps:
                return
            while self._last_planes is not None and self._frames_written < due:
                self._write(self._last_planes)

        height, width, _ = picture.shape
        if (width, height) != self._size:
            picture = cv2.resize(picture, self._size)
        self._last_planes = cv2.cvtColor(picture, cv2.COLOR_RGB2YUV_I420)
        self._write(self._last_planes)

    def close(self) -> None:
        with self._naming_errors(), self._container:
            self._container.mux(self._stream.encode())  # the frames that the encoder still holds

    def _write(self, planes: np.ndarray) -> None:
        frame = self._av.VideoFrame.from_numpy_buffer(planes, format="yuv420p")
        with self._naming_errors():
            self._container.mux(self._stream.encode(frame))
        self._frames_written += 1

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except self._av.FFmpegError as error:
            width, height = self._size
            reason = f"cannot write a {width} x {height} video at {self._fps:g} frames per second: {error.strerror}"
            raise OSError(errno.EIO, reason, str(self._path)) from error
