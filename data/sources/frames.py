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
from ...utils.process import usable_cores
from ..images import decode_image, read_image
from .find import Source
from .urls import TIMEOUT_SECONDS, fetch_image_file, fetch_in_steps

DEFAULT_FPS = 30.0
MAX_CREDIBLE_FPS = 1000
MAX_BATCH_BYTES = 2**27  # of decoded frames; several batches are held at a time
MIN_DECODED_SHARE = 0.9  # of a video's stated length, which some containers only estimate
FFMPEG_LOG_LEVEL_VARIABLE = "OPENCV_FFMPEG_LOGLEVEL"
FFMPEG_QUIET = "-8"

Report = Callable[[InputError], None]


@dataclass
class Frame:
    """A still image, or one frame of a video or stream."""

    source: Source
    image: np.ndarray  # (height, width, 3) uint8 RGB
    number: int | None = None  # its place in a video or stream, from 1; None for a still image
    seconds: float = 0.0  # since the first frame
    fps: float = DEFAULT_FPS  # of the frames that are kept
    fetched_file: bytes | None = None  # the file of a still image that came from a URL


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


def _next_batch_size(batch: Sequence[Frame], batch_size: int) -> int:
    """Return how many frames like those of `batch` fit in a batch. With none to go by, take one."""
    if not batch:
        return 1
    largest = max(frame.image.nbytes for frame in batch)
    fitting = max(MAX_BATCH_BYTES // largest, 1)
    return min(fitting, batch_size)


def _image_batches(sources: Iterator[Source], batch_size: int, report: Report) -> Iterator[list[Frame]]:
    batch: list[Frame] = []
    with ThreadPoolExecutor(min(batch_size, usable_cores()), "decoder") as decoders:
        while next_sources := list(islice(sources, _next_batch_size(batch, batch_size))):
            jobs = [decoders.submit(_still_frame, source) for source in next_sources]
            batch = []
            for job in jobs:
                try:
                    batch.append(job.result())
                except InputError as error:
                    report(error)
            yield batch


def _still_frame(source: Source) -> Frame:
    if source.problem:
        raise InputError(source.problem)
    if source.local:
        return Frame(source, read_image(source.location))
    file_bytes = fetch_image_file(source.location, source.label)
    return Frame(source, decode_image(file_bytes, source.label), fetched_file=file_bytes)


def _video_batches(source: Source, batch_size: int, vid_stride: int, report: Report) -> Iterator[list[Frame]]:
    batch: list[Frame] = []
    try:
        with ExitStack() as stack:
            path = os.path.abspath(source.location)
            if not source.local:  # most MP4s cannot be played without seeking, which many servers lack
                path = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "video")
                for _ in fetch_in_steps(source.location, source.label, Path(path)):
                    yield []  # an empty batch lets the run stop during a long download
            frames = stack.enter_context(closing(_video_frames(source, path, vid_stride)))
            for frame in frames:
                batch.append(frame)
                if len(batch) >= _next_batch_size(batch, batch_size):
                    yield batch
                    batch = []
    except InputError as error:
        report(error)
    yield batch


@contextmanager
def quiet_ffmpeg() -> Iterator[None]:
    """Silence OpenCV's FFmpeg, whose messages can quote a URL with its password, unless the user has set a level."""
    if FFMPEG_LOG_LEVEL_VARIABLE in os.environ:
        yield
        return
    os.environ[FFMPEG_LOG_LEVEL_VARIABLE] = FFMPEG_QUIET
    try:
        yield
    finally:
        os.environ.pop(FFMPEG_LOG_LEVEL_VARIABLE, None)


@contextmanager
def open_capture(location: str | int, label: str) -> Iterator[cv2.VideoCapture]:
    """Open a video's absolute path, a stream's URL or a camera's number. Use it inside `quiet_ffmpeg`."""
    if isinstance(location, int):
        capture = cv2.VideoCapture(location)
    else:
        milliseconds = round(TIMEOUT_SECONDS * 1000)
        timeouts = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, milliseconds, cv2.CAP_PROP_READ_TIMEOUT_MSEC, milliseconds]
        capture = cv2.VideoCapture(location, cv2.CAP_FFMPEG, timeouts)
    try:
        if not capture.isOpened():
            if isinstance(location, str) and os.path.isabs(location):
                raise InputError(f"{label}: is damaged, or is not a video")
            raise InputError(f"{label}: cannot be opened. Check that it is on and reachable")
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # a phone's upright video; not every OpenCV defaults to it
        yield capture
    finally:
        capture.release()


def frame_rate(capture: cv2.VideoCapture) -> float:
    """Return the stated frames per second, if credible. Some streams state 0, and some their 90 kHz clock."""
    stated = capture.get(cv2.CAP_PROP_FPS)
    return stated if 0 < stated <= MAX_CREDIBLE_FPS else DEFAULT_FPS


def read_frames(capture: cv2.VideoCapture, vid_stride: int) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the number and RGB pixels of frames 1, 1 + vid_stride, ..., to the capture's end."""
    for index in count():
        if not capture.grab():
            return
        if index % vid_stride:
            continue
        _, image = capture.retrieve()
        if image is not None:
            yield index + 1, cv2.cvtColor(image, cv2.COLOR_BGR2RGB, dst=image)


def _video_frames(source: Source, path: str, vid_stride: int) -> Generator[Frame, None, None]:
    number = 0
    seconds = 0.0
    with open_capture(path, source.label) as capture:
        fps = frame_rate(capture)
        stated_frames = capture.get(cv2.CAP_PROP_FRAME_COUNT)
        for number, image in read_frames(capture, vid_stride):
            seconds = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            if seconds <= 0:  # the container has no timestamps
                seconds = (number - 1) / fps
            yield Frame(source, image, number, seconds, fps / vid_stride)
    if number == 0:
        raise InputError(f"{source.label}: has no frame that can be decoded")
    reached = max(number, seconds * fps) + vid_stride  # with a variable frame rate, only the time can be compared
    if reached < MIN_DECODED_SHARE * stated_frames:
        raise InputError(f"{source.label}: is truncated or damaged after frame {number} of {stated_frames:.0f}")
