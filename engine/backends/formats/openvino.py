"""OpenVINO: a folder with the graph (.xml), its weights (.bin) and its metadata (.yaml and .json)."""

import io
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import torch
import yaml
from torch import Tensor

from ....data.files.yaml_files import read_yaml
from ....utils.optional import require
from ...devices import select_dtype
from ..base import Metadata
from ..exported import CHANNELS_FIRST, CHANNELS_LAST, CPU, ExportedNetwork, Shape, unreadable, warn_unless_cpu
from ..metadata import JSON_FILE, from_entries, from_json, to_entries, to_json
from ..onnx_graph import build_onnx
from ..record import ExportFormat, ExportJob, ReadBatch

if TYPE_CHECKING:
    from openvino import Model, Node, Output

INT8_VALUES_PER_REGISTER = 64  # with AVX-512
TYPE_NAMES = {torch.float32: "f32", torch.bfloat16: "bf16", torch.float16: "f16"}
DTYPES = {name: dtype for dtype, name in TYPE_NAMES.items()}


def write_openvino(job: ExportJob, folder: Path) -> None:
    """The graph is fp32 even for fp16 weights, because OpenVINO chooses its own precision when it runs."""
    openvino = require("openvino", "Exporting to OpenVINO")
    # Unlike read_model, this fuses SiLU into one operation, which quantization would otherwise take apart.
    model = openvino.convert_model(io.BytesIO(build_onnx(job).SerializeToString()))
    if job.precision == "int8":
        model = _quantize(model, job.calibration)

    folder.mkdir()
    xml = folder / f"{job.stem}.xml"
    try:
        openvino.save_model(model, str(xml), compress_to_fp16=job.precision == "fp16")
    except RuntimeError as error:  # it does not pass on the system's reason
        raise OSError("OpenVINO failed to save it. The disk is probably full") from error
    (folder / JSON_FILE).write_text(to_json(job.metadata), encoding="utf-8")
    text = yaml.safe_dump(to_entries(job.metadata), sort_keys=False, width=float("inf"))
    xml.with_suffix(".yaml").write_text(text, encoding="utf-8")


def _quantize(model: "Model", batches: Sequence[ReadBatch]) -> "Model":
    nncf = require("nncf", "--int8")
    left_in_floats = [*_decoding_operations(model), *_slow_in_int8(model)]
    logger = logging.getLogger("nncf")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        return nncf.quantize(
            model,
            nncf.Dataset(batches, lambda read_batch: read_batch().numpy()),
            preset=nncf.QuantizationPreset.MIXED,
            subset_size=len(batches),
            ignored_scope=nncf.IgnoredScope(names=left_in_floats, validate=False),
        )
    finally:
        logger.setLevel(level)


def _slow_in_int8(model: "Model") -> Iterator[str]:
    """Name the operations of yolov3-tiny that are better quantized after than before.

    A quantized Pad makes the next convolution fall back to floats. An INT8 pool is slow unless it fills a register.
    """
    for node in model.get_ordered_ops():
        kind = node.get_type_name()
        if kind == "Pad" or (kind == "MaxPool" and _channels(node) < INT8_VALUES_PER_REGISTER):
            yield node.get_friendly_name()


def _channels(node: "Node") -> int:
    return node.get_output_partial_shape(0)[1].get_min_length()


def _decoding_operations(model: "Model") -> Iterator[str]:
    """Name the operations after the last convolutions. They mix pixels with probabilities, which 8 bits cannot hold."""
    feeds_convolution = set()
    for node in reversed(model.get_ordered_ops()):
        if "Convolution" in node.get_type_name() or node.get_name() in feeds_convolution:
            feeds_convolution |= {source.get_node().get_name() for source in node.input_values()}
        elif node.get_type_name() != "Constant":
            yield node.get_friendly_name()


class OpenVinoNetwork(ExportedNetwork):
    def __init__(self, path: Path, device: torch.device, amp: str) -> None:
        openvino = require("openvino", f"Running {path}")
        xml = FORMAT.graph_file(path)
        warn_unless_cpu(path, device)
        metadata = _read_metadata(xml)
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": torch.get_num_threads(),
            "INFERENCE_PRECISION_HINT": TYPE_NAMES[select_dtype(amp, CPU)],
            "ENABLE_CPU_PINNING": False,  # two pinned processes would choose the same cores
        }
        core = openvino.Core()
        try:
            model = core.read_model(str(xml))
            input_shape, output_shape = _shape(model.input(0)), _shape(model.output(0))
            compiled = core.compile_model(_with_channels_last(model, metadata), "CPU", settings)
        except RuntimeError as error:
            raise unreadable(path, "an OpenVINO model", error) from error

        chosen_type = compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()
        dtype = DTYPES.get(chosen_type, torch.float32)
        super().__init__(metadata, input_shape, output_shape, device, dtype)
        self.compiled = compiled

    def infer(self, images: Tensor) -> list[Tensor]:
        # A request of its own lets threads share the network, and lets the result keep its memory without a copy.
        request = self.compiled.create_infer_request()
        results = request.infer(
            [images.permute(CHANNELS_LAST).contiguous().numpy()], share_inputs=True, share_outputs=True
        )
        outputs = [torch.from_numpy(result) for result in results.to_tuple()]
        if self.decoder is None:
            return outputs
        return [output.permute(CHANNELS_FIRST) for output in outputs]


def _read_metadata(xml: Path) -> Metadata:
    """Either file is enough. Exports of ultralytics/yolov3, and those of version 0.1.0, have only the .yaml."""
    yaml_file = xml.with_suffix(".yaml")
    if yaml_file.is_file():
        return from_entries(read_yaml(yaml_file))
    json_file = xml.with_name(JSON_FILE)
    if json_file.is_file():
        return from_json(json_file.read_bytes())
    return from_entries({})


def _with_channels_last(model: "Model", metadata: Metadata) -> "Model":
    """Images come with channels last, and convolutions read and write them so. This saves transpositions."""
    openvino = require("openvino", "Running an OpenVINO model")
    steps = openvino.preprocess.PrePostProcessor(model)
    ports = [steps.input(0)]
    if metadata.raw_head:
        ports += [steps.output(index) for index in range(len(model.outputs))]
    for port in ports:
        port.tensor().set_layout(openvino.Layout("NHWC"))
        port.model().set_layout(openvino.Layout("NCHW"))
    return steps.build()


def _shape(port: "Output") -> Shape:
    return [side.get_length() if side.is_static else None for side in port.get_partial_shape()]


FORMAT = ExportFormat(
    ending="_openvino_model",
    write=write_openvino,
    open=OpenVinoNetwork,
    options=("batch_size", "dynamic", "half", "int8", "nms", "opset", "raw", "simplify"),
    packages=("onnx", "openvino"),
    int8_packages=("nncf",),
    graph_suffix=".xml",
)
