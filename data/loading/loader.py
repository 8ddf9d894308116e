"""Training batches, made in this process or in workers with the same result."""

import signal
from collections.abc import Generator, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from ...utils.errors import InputError
from ..hyp import Hyp
from .augment import Augmenter
from .image_cache import Images
from .sampling import BatchPlan

MIN_TARGET_ROWS = 64


class Batch(NamedTuple):
    images: Tensor  # (batch, height, width, 3) uint8 RGB
    targets: Tensor  # (n, 6): image, class, cx, cy, w, h, normalised; rows of zeros are padding


def stack_targets(labels: list[np.ndarray]) -> Tensor:
    """Join each picture's (n, 5) labels into targets, padded to a power of two so that few shapes ever occur."""
    counts = [len(rows) for rows in labels]
    targets = np.zeros((max(1 << (sum(counts) - 1).bit_length(), MIN_TARGET_ROWS), 6), np.float32)
    targets[: sum(counts), 0] = np.repeat(np.arange(len(labels)), counts)
    targets[: sum(counts), 1:] = np.concatenate(labels)
    return torch.from_numpy(targets)


class BatchMaker:
    """Carries out plans. To a DataLoader it is a dataset whose keys are pools of plans."""

    def __init__(self, images: Images, hyp: Hyp) -> None:
        self.images, self.hyp = images, hyp

    def make(self, pool: list[BatchPlan]) -> Iterator[Batch]:
        augment = Augmenter(self.images.dataset, self.hyp, cache(self.images.__getitem__))
        for plan in pool:
            width, height = plan.canvas
            pictures = torch.empty(len(plan.keys), height, width, 3, dtype=torch.uint8)
            labels = [
                augment(sources, plan.mosaic, np.random.default_rng([*key, 1]), out)
                for key, sources, out in zip(plan.keys, plan.sources.tolist(), pictures.numpy(), strict=True)
            ]
            yield Batch(pictures, stack_targets(labels))

    def __getitem__(self, pool: list[BatchPlan]) -> list[Batch] | InputError:
        try:
            return [_shared(batch) for batch in self.make(pool)]
        except InputError as error:  # raised here, its message would arrive buried in the worker's traceback
            return error


def _shared(batch: Batch) -> Batch:
    """Left to the queue's thread, a failure to share a batch would be dropped, and the trainer would wait for ever."""
    try:
        return Batch(*(part.share_memory_() for part in batch))
    except RuntimeError as error:
        raise InputError(
            f"loader workers have run out of shared memory ({error}). Use fewer --workers or 0; in Docker, add "
            "--shm-size 4g or --ipc host"
        ) from error


def _start_worker(_: int) -> None:
    cv2.setNumThreads(0)
    for number in (signal.SIGINT, signal.SIGTERM):  # these reach a whole job, and the trainer must get to save
        signal.signal(number, signal.SIG_IGN)


def load_batches(
    maker: BatchMaker, pools: Iterable[list[BatchPlan]], workers: int, pin: bool = False
) -> Generator[Batch, None, None]:
    """Yield the planned batches in order. Close the generator to stop the workers."""
    if not workers:
        for pool in pools:
            yield from maker.make(pool)
        return
    loader: Any = DataLoader(
        maker,  # type: ignore[arg-type]
        batch_size=None,
        sampler=pools,
        num_workers=workers,
        prefetch_factor=1 if workers > 2 else 2,
        pin_memory=pin,
        worker_init_fn=_start_worker,
        generator=torch.Generator(),
    )
    results = iter(loader)
    try:
        for result in results:
            if isinstance(result, InputError):
                raise result
            yield from result
    finally:
        results._shutdown_workers()  # left to the interpreter's exit, they would be sent the SIGTERM that they ignore


def copied_ahead(batches: Iterator[Batch], device: torch.device) -> Iterator[Batch]:
    """Yield batches on the device. With CUDA, a side stream copies each while the one before is still computing."""
    if device.type != "cuda":
        yield from (Batch(*(part.to(device) for part in batch)) for batch in batches)
        return
    stream = torch.cuda.Stream(device)
    for batch in batches:
        with torch.cuda.stream(stream):
            copy = Batch(*(part.to(device, non_blocking=True) for part in batch))
        torch.cuda.current_stream(device).wait_stream(stream)
        for part in copy:
            part.record_stream(torch.cuda.current_stream(device))
        yield copy
