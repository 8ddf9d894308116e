"""The module that converters trace."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy

import torch
from torch import Tensor, nn

from ...models.head import Detect
from ...utils.columns import Decoded
from .decoding import Decoder
from .record import ExportJob

CERTAIN_LOGIT = 10.0  # its sigmoid is 0.99995, and it is small enough to share 8 bits with the other logits


class Traceable(nn.Module):
    """A fused copy of a job's model, which gives its decoded boxes or, for a raw export, one map per scale.

    The layers compute in `dtype`, and the outputs are fp32. With `any_size`, the trace holds for every input size.
    """

    def __init__(self, job: ExportJob, dtype: torch.dtype = torch.float32, any_size: bool = False) -> None:
        super().__init__()
        self.network = deepcopy(job.model).requires_grad_(False).fuse()
        head = self.network.head
        if head.nc == 1:
            make_the_class_certain(head)
        fixed_size = None if any_size else job.size
        self.decoder = None if job.is_raw else Decoder(head, fixed_size)
        self.network.model[:-1].to(dtype)
        head.m.to(dtype)
        self.eval()

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        features = self.network.features(images)
        maps = [conv(feature_map) for conv, feature_map in zip(self.network.head.m, features, strict=True)]
        if images.dtype != torch.float32:  # a needless cast would stay in the graph
            maps = [outputs.float() for outputs in maps]
        if self.decoder is None:
            return tuple(maps)
        return (self.decoder(maps),)


def make_the_class_certain(head: Detect) -> None:
    """The logit of a single class is never trained, but other programs that decode raw outputs multiply by it."""
    class_channels = slice(Decoded.FIRST_CLASS, None, head.no)
    for conv in head.m:
        conv.weight[class_channels] = 0
        conv.bias[class_channels] = CERTAIN_LOGIT


def small_example(job: ExportJob, dtype: torch.dtype) -> Tensor:
    """Return an input for a trace that holds for any size. No axis has length 1, which could pass for a constant."""
    side = 2 * job.metadata.stride
    return torch.zeros(2, job.model.yaml["ch"], side, side, dtype=dtype)


@contextmanager
def tracing() -> Iterator[None]:
    """Silence the tracer's warnings. The exporter answers them by running the result and comparing it."""
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield
