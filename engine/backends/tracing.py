"""The module that converters trace."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy

import torch
from torch import Tensor, nn

from .record import ExportJob


class Traceable(nn.Module):
    """A fused copy of a job's model that gives only its decoded boxes. They are fp32, whatever the layers' `dtype`."""

    def __init__(self, job: ExportJob, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.network = deepcopy(job.model).requires_grad_(False).fuse()
        self.network.model[:-1].to(dtype)
        self.network.head.m.to(dtype)
        self.eval()

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        decoded, _ = self.network(images)
        return (decoded,)


@contextmanager
def tracing() -> Iterator[None]:
    """Silence the tracer's warnings. The exporter answers them by running the result and comparing it."""
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield
