"""The loop of a detection run. Decoding, the network and writing each have a thread, with short queues between them."""

from collections import Counter, deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from ...data.sources.find import Source
from ...data.sources.frames import Frame, file_batches, quiet_ffmpeg
from ...data.sources.live import live_batches
from ...utils.console import log, progress
from ...utils.errors import InputError
from ..options.detect import DetectOptions
from .detector import Detector, Prepared
from .outputs import Outputs
from .rows import FrameResult, count_classes
from .tracking import Tracking
from .viewer import Viewer

QUEUED_BATCHES = 2
Batch = list[tuple[Frame, Prepared]]


@dataclass
class DetectionRun:
    """What a detection run did.

    Attributes:
        folder: Where its files are. A run that saved nothing leaves no folder.
        frames: The number of images and frames that it went through.
        detections: The number of detections in all of them.
        truncated: The number of images and frames whose detections `max_det` cut.
        failures: A message for each source that could not be read.
        objects: With `track`, the number of objects of each class, by name, in all the sequences together.
    """

    folder: Path
    frames: int = 0
    detections: int = 0
    truncated: int = 0
    failures: list[str] = field(default_factory=list)
    objects: dict[str, int] = field(default_factory=dict)


class Pipeline:
    """Takes every frame of the sources through the detector to the outputs, and counts them in `run`."""

    def __init__(
        self,
        detector: Detector,
        sources: Sequence[Source],
        options: DetectOptions,
        viewer: Viewer | None,
        run: DetectionRun,
    ) -> None:
        self._detector = detector
        self._sources = sources
        self._options = options
        self._viewer = viewer
        self._run = run
        self._names = detector.backend.names
        self._visualized: set[Source] = set()
        self._cleanup = ExitStack()
        self._tracking = Tracking(self._names) if options.track else None

    def process(self) -> None:
        """Work until the sources end, or the user closes the viewer."""
        # These close in reverse: reading stops, the queued frames are written, and only then are the files completed.
        with self._cleanup as stack:
            if self._tracking:
                stack.callback(self._report_objects, self._tracking)
            stack.enter_context(quiet_ffmpeg())
            outputs = stack.enter_context(Outputs(self._run.folder, self._sources, self._names, self._options))
            writer = stack.enter_context(ThreadPoolExecutor(1, "writer"))
            if self._viewer:
                stack.callback(self._viewer.close)
            batches = stack.enter_context(closing(self._batches()))

            writes: deque[Future[np.ndarray | None]] = deque()
            for batch in batches:
                for result in self._detect(batch, outputs):
                    writes.append(writer.submit(outputs.add, result))
                    self._count(result)
                    if self._viewer and not self._show(self._viewer, result.frame, writes.pop().result()):
                        return
                while len(writes) > QUEUED_BATCHES * len(batch):
                    writes.popleft().result()
            for write in writes:
                write.result()

    def _batches(self) -> Generator[Batch, None, None]:
        """Files come first, decoded ahead. Live frames are taken only when the network is free, so they are fresh."""
        stride = self._options.vid_stride
        files = [source for source in self._sources if not source.live]
        live = [source for source in self._sources if source.live]
        with closing(file_batches(files, self._detector.batch_size, stride, self._report_failure)) as batches:
            yield from _prefetched(map(self._prepare, batches))
        with closing(live_batches(live, stride, self._report_failure)) as batches:
            yield from map(self._prepare, batches)

    def _prepare(self, frames: Sequence[Frame]) -> Batch:
        return [(frame, self._detector.prepare(frame.image)) for frame in frames]

    def _report_failure(self, error: InputError) -> None:
        self._run.failures.append(str(error))
        if len(self._sources) > 1:  # the failure of an only source is the run's own error
            log.warning(str(error))

    def _detect(self, batch: Batch, outputs: Outputs) -> Iterator[FrameResult]:
        found = self._detector([prepared for _, prepared in batch])
        for (frame, _), detections in zip(batch, found, strict=True):
            if self._options.visualize and frame.source not in self._visualized:
                self._visualized.add(frame.source)
                outputs.add_features(frame, self._feature_maps(frame))
            track_ids = self._tracking.update(frame, detections.rows) if self._tracking else None
            yield FrameResult(frame, detections, track_ids)

    def _feature_maps(self, frame: Frame) -> dict[str, np.ndarray]:
        prepared = self._detector.whole(frame.image)
        maps = self._detector.backend.feature_maps(torch.from_numpy(prepared.canvas).unsqueeze(0))
        return {layer: features.numpy() for layer, features in maps.items()}

    def _count(self, result: FrameResult) -> None:
        """Add a frame to the run's totals. An image gets a line of its own, and a video's frames a progress bar."""
        self._run.frames += 1
        self._run.detections += len(result.rows)
        frame = result.frame
        if frame.number is None:
            line = f"{frame.source.label}: {count_classes(result.rows, self._names)}"
            if result.detections.truncated:
                line += " (cut by --max-det)"
            log.info(line)
        else:
            if frame.number == 1:
                height, width, _ = frame.image.shape
                log.info(f"{frame.source.label}: {width} x {height}, {frame.fps:g} frames/s")
            self._progress_bar.update()

        if result.detections.truncated:
            self._run.truncated += 1
            if self._run.truncated == 1 and frame.source.live:  # such a run may never reach its summary
                log.warning(f"{frame.source.label}: frame {frame.number} has more boxes than --max-det allows")

    def _report_objects(self, tracking: Tracking) -> None:
        totals: Counter[str] = Counter()
        for sequence, counts in tracking.object_counts().items():
            totals.update(counts)
            phrase = ", ".join(f"{count:,} {name}" for name, count in counts.items())
            log.info(f"Objects tracked in {sequence}: {phrase or 'none'}")
        self._run.objects = dict(totals)

    @cached_property
    def _progress_bar(self) -> tqdm:
        return self._cleanup.enter_context(progress(unit=" frames"))

    def _show(self, viewer: Viewer, frame: Frame, picture: np.ndarray | None) -> bool:
        """Return whether the user wants to go on."""
        assert picture is not None  # --view-img always draws
        is_slide = frame.number is None and not self._options.track
        return viewer.show(frame.source, picture, wait=is_slide)


def _prefetched(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Yield the batches while another thread makes the next few."""
    reader = ThreadPoolExecutor(1, "reader")
    try:
        pending = deque(reader.submit(next, batches, None) for _ in range(QUEUED_BATCHES))
        while (batch := pending.popleft().result()) is not None:
            pending.append(reader.submit(next, batches, None))
            yield batch
    finally:
        reader.shutdown(cancel_futures=True)
