"""Cameras, network streams and the screen, all at once. Each gives its newest frame, so results never fall behind.

Streams are read with OpenCV directly: ultralytics' loader logs their passwords and turns a lost one into black frames.
"""

import time
from collections.abc import Generator, Iterator, Sequence
from threading import Condition, Event, Thread

import cv2

from ...utils.console import log
from ...utils.errors import InputError
from .find import Source
from .frames import Frame, Report, frame_rate, open_capture, strided
from .ultralytics_adapter import screenshots

RECONNECT_SECONDS = (0.5, 1, 2, 4, 8, 15)  # the pauses before each new try
SCREEN_FPS = 15.0
MAX_LIVE_SOURCES = 64


def live_batches(sources: Sequence[Source], vid_stride: int, report: Report) -> Generator[list[Frame], None, None]:
    """Yield the frames that have arrived since the last batch, at most one a source, until every source has ended."""
    if len(sources) > MAX_LIVE_SOURCES:
        raise InputError(f"{len(sources)} live sources are past the limit of {MAX_LIVE_SOURCES} for one run")
    feeds = _Feeds(sources, vid_stride, report)
    try:
        while batch := feeds.take():
            yield batch
    finally:
        feeds.stop()


class _Feeds:
    """One thread a source, each leaving its newest frame for `take`."""

    def __init__(self, sources: Sequence[Source], vid_stride: int, report: Report) -> None:
        self._vid_stride, self._report = vid_stride, report
        self._newest: dict[Source, Frame] = {}
        self._running = len(sources)
        self._crash: Exception | None = None
        self._changed, self._stopping = Condition(), Event()
        self._threads = [Thread(target=self._follow, args=(source,), daemon=True) for source in sources]
        for thread in self._threads:
            thread.start()

    def take(self) -> list[Frame]:
        with self._changed:
            while not self._changed.wait_for(lambda: self._newest or self._crash or not self._running, 0.25):
                pass  # on Windows, an endless wait cannot be interrupted
            if self._crash:
                raise self._crash
            frames, self._newest = list(self._newest.values()), {}
            self._changed.notify_all()
            return frames

    def stop(self) -> None:
        with self._changed:
            self._stopping.set()
            self._changed.notify_all()
        for thread in self._threads:  # a thread left inside OpenCV can abort the interpreter as it exits
            thread.join()

    def _follow(self, source: Source) -> None:
        try:
            for frame, can_wait in self._screen(source) if source.kind == "screen" else self._capture(source):
                with self._changed:
                    while can_wait and source in self._newest and not self._stopping.is_set():
                        self._changed.wait()
                    if self._stopping.is_set():
                        return
                    self._newest[source] = frame
                    self._changed.notify_all()
        except InputError as error:
            self._report(error)
        except Exception as error:
            self._crash = error
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify_all()

    def _screen(self, source: Source) -> Iterator[tuple[Frame, bool]]:
        fps, start = SCREEN_FPS / self._vid_stride, None
        for index, picture in enumerate(screenshots(source.location)):
            start = start or time.monotonic()
            image = cv2.cvtColor(picture, cv2.COLOR_BGR2RGB)
            yield Frame(source, image, index * self._vid_stride + 1, time.monotonic() - start, fps), False
            self._stopping.wait(start + (index + 1) / fps - time.monotonic())

    def _capture(self, source: Source) -> Iterator[tuple[Frame, bool]]:
        """Yield each frame, and whether the source is a recording, which can wait so that no frame is dropped."""
        location = int(source.location) if source.kind == "camera" else source.location
        number, start, failures = 0, None, 0
        while True:
            earlier, recorded = number, False
            try:
                with open_capture(location, source.label) as capture:
                    fps, recorded = frame_rate(capture), capture.get(cv2.CAP_PROP_FRAME_COUNT) > 1
                    if recorded and earlier:  # the broadcast has ended, and is now offered from its start
                        return
                    opened = time.monotonic()
                    for place, image in strided(capture, self._vid_stride):
                        if source.segmented and not recorded:  # or all but a segment's last frame would be dropped
                            self._stopping.wait(opened + (place - 1) / fps - time.monotonic())
                        number, start, failures = earlier + place, start or time.monotonic(), 0
                        seconds = (number - 1) / fps if recorded else time.monotonic() - start
                        yield Frame(source, image, number, seconds, fps / self._vid_stride), recorded
            except InputError:
                if not number:
                    raise
            if not number:
                raise InputError(f"{source.label}: sent no frame")
            if recorded or not source.endless:
                return
            if failures == len(RECONNECT_SECONDS):
                raise InputError(f"{source.label}: was lost after frame {number}, and did not come back")
            if not failures and not self._stopping.is_set():
                log.warning(f"{source.label}: no frame after {number}; connecting again")
            if self._stopping.wait(RECONNECT_SECONDS[failures]):
                return
            failures += 1
