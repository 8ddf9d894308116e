"""A detection run. Decoding, the network and writing each have a thread, with a few frames queued between them."""

import os
import time
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch

from ...data.sources.find import Source, find_sources
from ...data.sources.frames import Frame, file_batches
from ...data.sources.live import live_batches
from ...data.sources.ultralytics_adapter import Tracker, sample_photos
from ...utils.console import log, progress
from ...utils.errors import InputError
from ...utils.optional import require
from ..backends.multi import DetectMultiBackend
from ..devices import describe
from ..options.detect import DetectOptions
from ..runs import create_run_folder
from .detector import Detector, Prepared
from .outputs import Outputs
from .pictures import count_classes
from .tables import Finding
from .viewer import Viewer

QUEUED_BATCHES = 2
PreparedFrames = list[tuple[Frame, Prepared]]


@dataclass
class DetectionRun:
    """What a run did."""

    folder: Path
    frames: int = 0
    detections: int = 0
    failures: list[str] = field(default_factory=list)


def detect(options: DetectOptions) -> DetectionRun:
    """Do the whole run. If a source could not be read, do the rest and then raise InputError."""
    sources = None if options.source is None else find_sources(options.source)
    viewer = Viewer() if options.view_img else None
    if options.track:
        require("lap", "--track")
    backend = DetectMultiBackend(
        options.weights, options.device, data=options.data, fp16=options.half, amp=options.amp, cfg=options.cfg
    )
    if options.data and all(name.endswith(".pt") for name in options.weights):
        log.warning("--data is not used: these weights name their own classes")  # older commands often have it
    detector = Detector(backend, options)
    sources = sources or _examples(backend)
    if options.vid_stride > 1 and all(source.kind == "image" for source in sources):
        raise InputError("--vid-stride skips frames of videos and streams, and --source has none")
    width, height = detector.limit
    log.info(f"Detecting with {backend.path} on {describe(backend.device, backend.dtype)}, within {width} x {height}")

    run = DetectionRun(create_run_folder(options.project, options.name, options.exist_ok))
    start = time.perf_counter()
    try:
        _Pipeline(detector, sources, options, viewer, run).work()
    finally:
        _conclude(run, detector, time.perf_counter() - start, keep_folder=options.exist_ok)
    if len(sources) == 1 and run.failures:
        raise InputError(run.failures[0])
    if run.failures:
        raise InputError(
            f"{len(run.failures)} of {len(sources)} sources could not be read; the first: {run.failures[0]}"
        )
    return run


def _examples(backend: DetectMultiBackend) -> list[Source]:
    paths, what = (
        [path for path in backend.run.get("samples") or () if os.path.isfile(path)],
        "of its validation images",
    )
    if not paths:
        paths, what = sample_photos(), "sample photos"
    if not paths:
        raise InputError("give --source an image, a video, a folder or a stream")
    log.info(f"No --source, so showing the model {len(paths)} {what}, from {os.path.dirname(paths[0])}")
    return find_sources(paths)


def _conclude(run: DetectionRun, detector: Detector, seconds: float, keep_folder: bool) -> None:
    if run.frames:
        network = 1000 * detector.inference.network_seconds / run.frames
        suppression = 1000 * detector.inference.suppression_seconds / run.frames
        log.info(
            f"{run.detections} detections in {run.frames} images, at {run.frames / seconds:.1f} images/s "
            f"({network:.1f} ms each in the network, {suppression:.1f} in NMS)"
        )
    if any(run.folder.iterdir()):
        log.info(f"Results are in {run.folder}")
    elif not keep_folder:
        with suppress(OSError):
            run.folder.rmdir()


@dataclass
class _Pipeline:
    detector: Detector
    sources: Sequence[Source]
    options: DetectOptions
    viewer: Viewer | None
    run: DetectionRun
    trackers: dict[Source | str, Tracker] = field(default_factory=dict)
    visualized: set[Source] = field(default_factory=set)

    def work(self) -> None:
        # These close in reverse: reading stops, the queued frames are written, and only then are the files completed.
        with ExitStack() as stack:
            outputs = Outputs(self.run.folder, self.sources, self.detector.backend.names, self.options)
            stack.enter_context(outputs)
            writer = stack.enter_context(ThreadPoolExecutor(1, "writer"))
            if self.viewer:
                stack.callback(self.viewer.close)
            bar = None
            writing: deque[Future] = deque()
            for batch in stack.enter_context(closing(self._batches())):
                found = self.detector([prepared for _, prepared in batch])
                for (frame, prepared), (rows, *_) in zip(batch, found, strict=True):
                    self._visualize(frame, prepared, outputs)
                    writing.append(writer.submit(outputs.add, Finding(frame, rows, self._track(frame, rows))))
                    self._count(frame, rows)
                    if frame.number is not None:  # an image has a line of its own
                        bar = stack.enter_context(progress(unit=" frames")) if bar is None else bar
                        bar.update()
                    wait = frame.number is None and not self.options.track
                    if self.viewer and not self.viewer.show(frame.source, writing.pop().result(), wait):
                        return
                while len(writing) > QUEUED_BATCHES * len(batch):
                    writing.popleft().result()
            for pending in writing:
                pending.result()

    def _batches(self) -> Generator[PreparedFrames, None, None]:
        """Files first, decoded ahead; then live sources, taken only when the network is free, to be fresh."""
        stride, files = self.options.vid_stride, [source for source in self.sources if not source.live]
        with closing(file_batches(files, self.detector.batch_size, stride, self._report)) as batches:
            yield from _ahead(map(self._prepared, batches))
        with closing(live_batches([source for source in self.sources if source.live], stride, self._report)) as batches:
            yield from map(self._prepared, batches)

    def _prepared(self, frames: Sequence[Frame]) -> PreparedFrames:
        return [(frame, self.detector.prepare(frame.image)) for frame in frames]

    def _report(self, error: InputError) -> None:
        self.run.failures.append(str(error))
        if len(self.sources) > 1:
            log.warning(str(error))

    def _count(self, frame: Frame, rows: np.ndarray) -> None:
        self.run.frames += 1
        self.run.detections += len(rows)
        if frame.number is None:
            log.info(f"{frame.source.label}: {count_classes(rows, self.detector.backend.names)}")
        elif frame.number == 1:
            log.info(f"{frame.source.label}: {frame.image.shape[1]} x {frame.image.shape[0]}, {frame.fps:g} frames/s")

    def _track(self, frame: Frame, rows: np.ndarray) -> np.ndarray | None:
        """Each video or stream is a sequence of its own, and so are the images of one folder."""
        if not self.options.track:
            return None
        sequence = os.path.dirname(frame.source.label) if frame.number is None else frame.source
        if sequence not in self.trackers:
            self.trackers[sequence] = Tracker()
        return self.trackers[sequence].update(rows, frame.image.shape)

    def _visualize(self, frame: Frame, prepared: Prepared, outputs: Outputs) -> None:
        if self.options.visualize and frame.source not in self.visualized:
            self.visualized.add(frame.source)
            maps = self.detector.backend.feature_maps(torch.from_numpy(prepared.canvas)[None])
            outputs.add_features(frame, {layer: features.numpy() for layer, features in maps.items()})


def _ahead(batches: Iterator[PreparedFrames]) -> Iterator[PreparedFrames]:
    """Yield the batches while another thread makes the next few."""
    reader = ThreadPoolExecutor(1, "reader")
    try:
        pending = deque(reader.submit(next, batches, None) for _ in range(QUEUED_BATCHES))
        while (batch := pending.popleft().result()) is not None:
            pending.append(reader.submit(next, batches, None))
            yield batch
    finally:
        reader.shutdown(cancel_futures=True)
