"""Training batches. They are the same whether this process or worker processes make them."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
import torch.utils.data
from torch import Tensor

from ...utils.columns import Target
from ...utils.console import log
from ...utils.errors import InputError
from ..hyp import Hyp
from ..pixels import RGB_CHANNELS
from .augment import Augmenter
from .image_cache import Images
from .sampling import BatchPlan
from .workers import results_of, start_worker

MIN_TARGET_ROWS = 64
AUGMENTATION_STREAM = 1  # ends each image's random key, so that the key differs from the sampler's
MAX_WORKERS_WITH_TWO_POOLS = 2  # more workers than this prepare enough with one pool each
SHARED_MEMORY_WARNING = (
    "shared memory is full, so the loader's workers copy their batches, which is slower. In Docker, add "
    "`--shm-size 4g` or `--ipc host`"
)

Pool = list[BatchPlan]


class Batch(NamedTuple):
    images: Tensor  # (batch, height, width, 3) uint8 RGB
    targets: Tensor  # (n, 6): image, class, cx, cy, w, h, normalised; rows of zeros are padding

    def to(self, device: torch.device, non_blocking: bool = False) -> "Batch":
        return Batch._make(tensor.to(device, non_blocking=non_blocking) for tensor in self)


@dataclass
class PipedBatch:
    """A batch that a worker copies through its pipe, because shared memory is full. Docker allows only 64 MB of it."""

    images: np.ndarray
    targets: np.ndarray

    def unpack(self, pin: bool) -> Batch:
        batch = Batch(torch.from_numpy(self.images), torch.from_numpy(self.targets))
        if pin:
            return Batch._make(tensor.pin_memory() for tensor in batch)
        return batch


def empty_images(count: int, canvas: tuple[int, int]) -> Tensor:
    """Return uninitialised (count, height, width, 3) uint8 for a (width, height) canvas."""
    width, height = canvas
    return torch.empty(count, height, width, RGB_CHANNELS, dtype=torch.uint8)


def stack_targets(labels: Sequence[np.ndarray]) -> Tensor:
    """Join each image's (n, 5) labels into targets, padded to a power of two so that only a few shapes occur."""
    rows_per_image = [len(rows) for rows in labels]
    used = sum(rows_per_image)
    padded = MIN_TARGET_ROWS
    while padded < used:
        padded *= 2
    targets = np.zeros((padded, Target.COLUMNS), np.float32)
    targets[:used, Target.IMAGE] = np.repeat(np.arange(len(labels)), rows_per_image)
    targets[:used, Target.LABEL] = np.concatenate(labels)
    return torch.from_numpy(targets)


class BatchMaker(torch.utils.data.Dataset[list[Batch | PipedBatch] | InputError]):
    """Carries out plans. To a DataLoader it is a dataset whose keys are pools of plans."""

    def __init__(self, images: Images, hyp: Hyp) -> None:
        self.images = images
        self.hyp = hyp
        self._has_shared_memory = True

    def make(self, pool: Pool) -> Iterator[Batch]:
        decode_once = cache(self.images.__getitem__)
        augment = Augmenter(self.images.dataset, self.hyp, decode_once)
        for plan in pool:
            pixels = empty_images(len(plan.keys), plan.canvas)
            labels = []
            for key, sources, out in zip(plan.keys, plan.sources.tolist(), pixels.numpy(), strict=True):
                rng = np.random.default_rng([*key, AUGMENTATION_STREAM])
                labels.append(augment(sources, plan.mosaic, rng, out))
            yield Batch(pixels, stack_targets(labels))

    def __getitem__(self, pool: Pool) -> list[Batch | PipedBatch] | InputError:
        try:
            return [self._for_sending(batch) for batch in self.make(pool)]
        except InputError as error:  # if it were raised, its message would be hidden in the worker's traceback
            return error

    def _for_sending(self, batch: Batch) -> Batch | PipedBatch:
        """The queue's thread could share it too, but it would drop a failure, and the trainer would wait for ever."""
        if self._has_shared_memory:
            try:
                return Batch._make(tensor.share_memory_() for tensor in batch)
            except RuntimeError:
                self._has_shared_memory = False
        return PipedBatch(batch.images.numpy(), batch.targets.numpy())


def load_batches(
    maker: BatchMaker, pools: Iterable[Pool], workers: int, pin: bool = False
) -> Generator[Batch, None, None]:
    """Yield the planned batches in order, in pinned memory if `pin`. Close the generator to stop the workers."""
    if not workers:
        for pool in pools:
            yield from maker.make(pool)
        return
    loader = torch.utils.data.DataLoader(
        maker,
        batch_size=None,
        sampler=pools,
        num_workers=workers,
        prefetch_factor=2 if workers <= MAX_WORKERS_WITH_TWO_POOLS else 1,
        pin_memory=pin,
        worker_init_fn=start_worker,
        generator=torch.Generator(),  # or the loader would draw from torch's global one
    )
    warned = False
    with closing(results_of(loader)) as results:
        for result in results:
            if isinstance(result, InputError):
                raise result
            for batch in result:
                if isinstance(batch, Batch):
                    yield batch
                    continue
                if not warned:
                    log.warning(SHARED_MEMORY_WARNING)
                    warned = True
                yield batch.unpack(pin)


def copied_ahead(batches: Iterator[Batch], device: torch.device) -> Iterator[Batch]:
    """Yield batches on the device. With CUDA, a side stream copies each while the one before is still being used."""
    if device.type != "cuda":
        for batch in batches:
            yield batch.to(device)
        return
    copy_stream = torch.cuda.Stream(device)
    for batch in batches:
        with torch.cuda.stream(copy_stream):
            on_device = batch.to(device, non_blocking=True)
        compute_stream = torch.cuda.current_stream(device)
        compute_stream.wait_stream(copy_stream)
        for tensor in on_device:
            tensor.record_stream(compute_stream)
        yield on_device
