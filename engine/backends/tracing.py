"""Recording a network as a TorchScript or ONNX graph."""

import io
import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ...models.yolo import Model
from ...utils.optional import require
from .base import Metadata
from .metadata import TORCHSCRIPT_FILE, to_plain


class _Decoded(nn.Module):
    """A fused copy of a model that gives only its decoded boxes, which are fp32 whatever the layers' precision."""

    def __init__(self, model: Model, like: Tensor) -> None:
        super().__init__()
        self.network = deepcopy(model).requires_grad_(False).fuse().to(like.device)
        for layer in (self.network.model[:-1], self.network.head.m):
            layer.to(like.dtype)
        self.eval()

    def forward(self, images: Tensor) -> tuple[Tensor]:
        return (self.network(images)[0],)


@contextmanager
def _recording() -> Iterator[None]:
    """Silence the tracer's warnings. Running the result and comparing it answers them."""
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def write_torchscript(model: Model, example: Tensor, metadata: Metadata, dynamic: bool, path: Path) -> None:
    """Trace on the example's device and in its precision. It is (batch, 3, height, width)."""
    shape = [None, 3, None, None] if dynamic else list(example.shape)
    stored = {"shape": shape, "device": example.device.type} | to_plain(metadata)
    with _recording(), path.open("wb") as file:
        traced = torch.jit.trace(_Decoded(model, example), example, check_trace=False)
        torch.jit.save(traced, file, {TORCHSCRIPT_FILE: json.dumps(stored)})


def trace_onnx(model: Model, example: Tensor, dynamic: bool, opset: int, output: str) -> Any:
    """Return an ONNX model from `images`, of the example's shape and precision, to (batch, boxes, 5 + nc)."""
    onnx = require("onnx", "Exporting to ONNX or OpenVINO")
    # Most CPUs take a minute to run YOLOv3 in fp16, so it is traced small, with sizes that are fixed afterwards.
    trace_small = dynamic or example.dtype == torch.float16
    side = 2 * int(model.stride.max())
    buffer: Any = io.BytesIO()
    with _recording():
        torch.onnx.export(
            _Decoded(model, example),
            (example.new_zeros(2, 3, side, side) if trace_small else example,),
            buffer,
            input_names=["images"],
            output_names=[output],
            dynamic_axes={"images": {0: "batch", 2: "height", 3: "width"}} if trace_small else None,
            opset_version=opset,
            dynamo=False,  # the newer exporter needs a further package, and opset 18 or more
        )
    traced = onnx.load_from_string(buffer.getvalue())
    boxes = model.head.na * sum(rows * columns for rows, columns in model.grid_shapes(*example.shape[2:]))
    input_shape = ["batch", 3, "height", "width"] if dynamic else list(example.shape)
    output_shape = [input_shape[0], "boxes" if dynamic else boxes, model.head.no]
    for port, shape in ((traced.graph.input[0], input_shape), (traced.graph.output[0], output_shape)):
        port.CopyFrom(onnx.helper.make_tensor_value_info(port.name, port.type.tensor_type.elem_type, shape))
    return traced
