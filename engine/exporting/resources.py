"""Turning a lack of memory or of disk space into a message."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
import torch
from torch import Tensor, nn

from ...utils.errors import InputError
from ..backends.record import ExportJob
from .verify import check_image_count

MAPS_HELD_AT_ONCE = 2  # a layer's output, before and after its activation


def check_memory(job: ExportJob) -> None:
    """Refuse an input that cannot fit. The system would end the process without a message."""
    batch_size, _, height, width = job.input_shape
    images = max(batch_size, check_image_count(job))
    needed = images * height * width * _bytes_per_pixel(job)
    available = psutil.virtual_memory().available
    if needed > available:
        raise InputError(
            f"an input of {batch_size} x {height} x {width} needs at least {needed / 1e9:,.1f} GB of memory to export "
            f"and check, and {available / 1e9:,.1f} GB is free. Lower --batch-size or --imgsz"
        )


@torch.no_grad()
def _bytes_per_pixel(job: ExportJob) -> float:
    """Measure a lower bound on a small input: the input itself, and the largest feature map."""
    side = job.metadata.stride
    example = torch.zeros(1, job.model.yaml["ch"], side, side)
    map_bytes = []

    def note_size(_layer: nn.Module, _inputs: object, output: Tensor) -> None:
        map_bytes.append(output.nbytes)

    hooks = [layer.register_forward_hook(note_size) for layer in job.model.modules() if isinstance(layer, nn.Conv2d)]
    job.model(example)
    for hook in hooks:
        hook.remove()
    return (example.nbytes + MAPS_HELD_AT_ONCE * max(map_bytes)) / side**2


@contextmanager
def explained_write_failure(destination: Path) -> Iterator[None]:
    """Name the export that the user asked for, in place of its hidden draft."""
    try:
        yield
    except OSError as error:
        reason = error.strerror or error
        raise OSError(f"{destination} could not be written, so any earlier export is unchanged: {reason}") from error
