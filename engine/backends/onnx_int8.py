"""Quantizing an ONNX graph with ONNX Runtime's own tools."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...utils.optional import require
from .onnx_graph import INPUT_NAME
from .quantization import LOGIT_RANGE, LOWEST_SILU_INPUT
from .record import ReadBatch

if TYPE_CHECKING:
    from onnx import GraphProto, ModelProto

MIN_OPSET = 13  # the first with one scale per channel


class _Calibration:
    """ONNX Runtime's interface to calibration data."""

    def __init__(self, batches: Sequence[ReadBatch]) -> None:
        self.inputs = ({INPUT_NAME: read_batch().numpy()} for read_batch in batches)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.inputs, None)


def quantize_onnx(model: "ModelProto", batches: Sequence[ReadBatch], path: Path) -> None:
    """Write the model with INT8 weights and activations, as QuantizeLinear and DequantizeLinear pairs."""
    quantization = require("onnxruntime.quantization", "--int8")
    decoding = _decoding_nodes(model.graph)
    with _root_logger_muted():
        quantization.quantize_static(
            model,
            path,
            _Calibration(batches),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,  # with signed ones, x86 would run most layers in floats
            nodes_to_exclude=decoding,
            extra_options={"CalibMovingAverage": True, "TensorQuantOverrides": _narrow_ranges(model.graph, decoding)},
        )


def _decoding_nodes(graph: "GraphProto") -> list[str]:
    """Name the nodes after the last convolutions. They mix pixels with probabilities, which 8 bits cannot hold."""
    feeds_convolution: set[str] = set()
    names = []
    for number, node in reversed(list(enumerate(graph.node))):
        node.name = node.name or f"node{number}"
        if node.op_type == "Conv" or feeds_convolution.intersection(node.output):
            feeds_convolution.update(node.input)
        else:
            names.append(node.name)
    return names


def _narrow_ranges(graph: "GraphProto", decoding: Sequence[str]) -> dict[str, list[dict[str, np.ndarray]]]:
    """Return the fixed ends of the ranges of the logits and of the inputs of SiLU, by tensor."""
    layers = [node for node in graph.node if node.name not in decoding]
    read_by_layers = {name for node in layers for name in node.input}
    lowest_logit, highest_logit = (np.array(end, np.float32) for end in LOGIT_RANGE)
    ranges = {}
    for node in layers:
        if node.op_type == "Sigmoid":
            ranges[node.input[0]] = [{"rmin": np.array(LOWEST_SILU_INPUT, np.float32)}]
        elif node.op_type == "Conv" and node.output[0] not in read_by_layers:
            ranges[node.output[0]] = [{"rmin": lowest_logit, "rmax": highest_logit}]
    return ranges


@contextmanager
def _root_logger_muted() -> Iterator[None]:
    """The quantizer logs to the root logger, which would give that logger a handler for good if it had none."""
    handler = logging.NullHandler()
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
