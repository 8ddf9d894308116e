"""Decoding images and videos into frames."""

import os
import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from itertools import count, groupby, islice
from pathlib import Path

import cv2
import numpy as np

from ...utils.errors import InputError
from ..images import read_image
from .find import Source
from .urls import TIMEOUT_SECONDS, fetch_image, fetch_in_steps

USUAL_FPS = 30.0
MAX_BATCH_BYTES = 2**27  # decoded; several batches are held at a time
_WHOLE_SHARE = 0.9  # some containers only estimate their length

Report = Callable[[InputError], None]


@dataclass
class Frame:
    source: Source
    image: np.ndarray  # (height, width, 3) uint8 RGB
    number: int | None = None  # its place in a video or stream, from 1
    seconds: float = 0.0  # since the first frame
    fps: float = USUAL_FPS  # of the frames that are kept


def file_batches(
    sources: Sequence[Source], batch_size: int, vid_stride: int, report: Report
) -> Generator[list[Frame], None, None]:
    """Yield the frames of images and videos in order. One that cannot be read goes to `report`, and the rest go on.

    A batch may be empty, and is smaller than `batch_size` where its frames are very large.
    """
    for are_videos, group in groupby(sources, lambda source: source.kind == "video"):
        if are_videos:
            for source in group:
                yield from _video_batches(source, batch_size, vid_stride, report)
        else:
            yield from _image_batches(group, batch_size, report)


def _next_size(batch: Sequence[Frame], batch_size: int) -> int:
    largest = max((frame.image.nbytes for frame in batch), default=MAX_BATCH_BYTES)
    return min(max(MAX_BATCH_BYTES // largest, 1), batch_size)


def _image_batches(sources: Iterator[Source], batch_size: int, report: Report) -> Iterator[list[Frame]]:
    batch: list[Frame] = []
    with ThreadPoolExecutor(min(batch_size, os.cpu_count() or 1), "decoder") as decoders:
        while jobs := [decoders.submit(_image, source) for source in islice(sources, _next_size(batch, batch_size))]:
            batch = []
            for job in jobs:
                try:
                    batch.append(job.result())
                except InputError as error:
                    report(error)
            yield batch


def _image(source: Source) -> Frame:
    if source.problem:
        raise InputError(source.problem)
    return Frame(source, read_image(source.location) if source.local else fetch_image(source.location, source.label))


def _video_batches(source: Source, batch_size: int, vid_stride: int, report: Report) -> Iterator[list[Frame]]:
    batch: list[Frame] = []
    try:
        with ExitStack() as stack:
            path = os.path.abspath(source.location)
            if not source.local:  # most MP4s cannot be played without seeking, which many servers lack
                path = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "video")
                yield from ([] for _ in fetch_in_steps(source.location, source.label, Path(path)))  # lets Ctrl-C in
            for frame in stack.enter_context(closing(_video_frames(source, path, vid_stride))):
                batch.append(frame)
                if len(batch) >= _next_size(batch, batch_size):
                    yield batch
                    batch = []
    except InputError as error:
        report(error)
    yield batch


@contextmanager
def open_capture(location: str | int, label: str) -> Iterator[cv2.VideoCapture]:
    """Open a video's absolute path, a stream's URL or a camera's number."""
    # FFmpeg's own messages can quote a URL with its password.
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    if isinstance(location, int):
        capture = cv2.VideoCapture(location)
    else:
        limit = round(TIMEOUT_SECONDS * 1000)
        timeouts = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, limit, cv2.CAP_PROP_READ_TIMEOUT_MSEC, limit]
        capture = cv2.VideoCapture(location, cv2.CAP_FFMPEG, timeouts)
    try:
        if not capture.isOpened():
            on_disk = isinstance(location, str) and os.path.isabs(location)
            advice = (
                "is damaged, or is not a video" if on_disk else "cannot be opened. Check that it is on and reachable"
            )
            raise InputError(f"{label}: {advice}")
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # a phone's upright video; not every OpenCV defaults to it
        yield capture
    finally:
        capture.release()


def frame_rate(capture: cv2.VideoCapture) -> float:
    """Return the stated frames a second. Some streams state 0, and some their 90 kHz clock."""
    stated = capture.get(cv2.CAP_PROP_FPS)
    return stated if 0 < stated <= 1000 else USUAL_FPS


def strided(capture: cv2.VideoCapture, vid_stride: int) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the number and RGB pixels of frames 1, 1 + vid_stride, ..., to the capture's end."""
    for index in count():
        if not capture.grab():
            return
        if index % vid_stride == 0 and (image := capture.retrieve()[1]) is not None:
            yield index + 1, cv2.cvtColor(image, cv2.COLOR_BGR2RGB, dst=image)


def _video_frames(source: Source, path: str, vid_stride: int) -> Generator[Frame, None, None]:
    with open_capture(path, source.label) as capture:
        fps, stated = frame_rate(capture), capture.get(cv2.CAP_PROP_FRAME_COUNT)
        number, seconds = 0, 0.0
        for number, image in strided(capture, vid_stride):
            seconds = max(capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, 0) or (number - 1) / fps
            yield Frame(source, image, number, seconds, fps / vid_stride)
    if not number:
        raise InputError(f"{source.label}: has no frame that can be decoded")
    if max(number, seconds * fps) + vid_stride < _WHOLE_SHARE * stated:
        raise InputError(f"{source.label}: is truncated or damaged after frame {number} of {stated:.0f}")
