"""From an ONNX graph to an OpenVINO folder, in fp32, fp16 or INT8."""

import io
import logging
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import yaml
from torch import Tensor

from ...utils.optional import require
from .base import Metadata
from .metadata import to_plain

Batches = Sequence[Callable[[], Tensor]]  # read when needed, since together they would fill the memory


def write_openvino(graph: Any, metadata: Metadata, half: bool, calibration: Batches, xml: Path) -> None:
    """Write the .xml with its .bin and .yaml. With any `calibration` batches, the model is quantized to INT8."""
    openvino = require("openvino", "Exporting to OpenVINO")
    # Unlike read_model, this fuses SiLU into one operation, which quantization would otherwise take apart.
    model = openvino.convert_model(io.BytesIO(graph.SerializeToString()))
    if calibration:
        model = _quantize(model, calibration)
    xml.parent.mkdir()
    openvino.save_model(model, str(xml), compress_to_fp16=half)
    text = yaml.safe_dump(to_plain(metadata), sort_keys=False, width=float("inf"))
    xml.with_suffix(".yaml").write_text(text, encoding="utf-8")


def _quantize(model: Any, batches: Batches) -> Any:
    nncf = require("nncf", "--int8")
    nncf.set_log_level(logging.ERROR)
    # Quantized ahead of a Pad, as in yolov3-tiny, the convolution after it would fall back to floats.
    return nncf.quantize(
        model,
        nncf.Dataset(batches, lambda batch: batch().numpy()),
        preset=nncf.QuantizationPreset.MIXED,
        subset_size=len(batches),
        ignored_scope=nncf.IgnoredScope(names=list(_decoding(model)), types=["Pad"], validate=False),
    )


def _decoding(model: Any) -> Iterable[str]:
    """Name the operations after the last convolutions. They mix pixels with probabilities, which 8 bits cannot hold."""
    feeds_convolution = set()
    for node in reversed(model.get_ordered_ops()):
        if "Convolution" in node.get_type_name() or node.get_name() in feeds_convolution:
            feeds_convolution |= {source.get_node().get_name() for source in node.input_values()}
        elif node.get_type_name() != "Constant":
            yield node.get_friendly_name()
