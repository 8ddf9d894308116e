"""LiteRT (TensorFlow Lite): one .tflite file, which litert-torch converts. Its images and maps have channels last."""

import io
from functools import partial
from pathlib import Path
from threading import Lock
from zipfile import BadZipFile, ZipFile

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from ....utils.optional import require
from ..converters import call_converter
from ..exported import CHANNELS_FIRST, CHANNELS_LAST, ExportedNetwork, unreadable, warn_unless_cpu
from ..metadata import JSON_FILE, from_json, to_json
from ..quantization import LOGIT_RANGE, LOWEST_SILU_INPUT
from ..record import ExportFormat, ExportJob
from ..tracing import Traceable

PURPOSE = "--include tflite"
SIGNATURE = "serving_default"
INPUT_NAME = "args_0"
NOT_QUANTIZED = 0  # the scale of a tensor in floats
BATCHES_PER_CALL = 16  # the quantizer holds all that it is given in memory
# The smallest that a filter's largest weight may be beside its bias. It is enough for inputs that span 0.15 or more.
MIN_WEIGHT_PER_BIAS = 1e-4


def write_tflite(job: ExportJob, path: Path) -> None:
    call_converter("litert-torch", partial(_convert, job, path.name), path.parent)
    # LiteRT's own way to ship files with a model is a zip archive at its end.
    with ZipFile(path, "a") as archive:
        archive.writestr(JSON_FILE, to_json(job.metadata))


def _convert(job: ExportJob, file_name: str) -> None:
    converter = require("litert_torch", PURPOSE)
    raw_outputs = list(range(job.model.head.nl)) if job.is_raw else None
    network = Traceable(job)
    if job.precision == "int8":
        make_room_for_biases(network)
    module = converter.to_channel_last_io(network, args=[0], outputs=raw_outputs)
    example = torch.zeros(job.input_shape).permute(CHANNELS_LAST).contiguous()
    model = converter.convert(module.eval(), (example,)).model_content()
    if job.precision == "int8":
        model = _quantize(model, job)
    Path(file_name).write_bytes(model)


def make_room_for_biases(network: nn.Module) -> None:
    """Give each filter that is all but zero one small weight, so that quantization keeps its bias.

    LiteRT stores a bias in 32 bits, in steps that shrink with the filter's largest weight, and cuts what does not fit.
    Pruning leaves such filters, and so does a class that a scale always or never reports.
    """
    for conv in network.modules():
        if isinstance(conv, nn.Conv2d) and conv.bias is not None:
            needed = MIN_WEIGHT_PER_BIAS * conv.bias.abs()
            is_too_small = conv.weight.abs().amax((1, 2, 3)) < needed
            conv.weight[is_too_small, 0, 0, 0] = needed[is_too_small]


def _quantize(model: bytes, job: ExportJob) -> bytes:
    """Quantize every operation, and the input and the outputs."""
    recipe = require("ai_edge_quantizer.recipe", PURPOSE).static_wi8_ai8()
    quantizer = require("ai_edge_quantizer", PURPOSE).Quantizer(model, recipe)
    ranges: dict[str, dict[str, np.ndarray]] = {}
    for start in range(0, len(job.calibration), BATCHES_PER_CALL):
        batches = [read_batch() for read_batch in job.calibration[start : start + BATCHES_PER_CALL]]
        inputs = [{INPUT_NAME: batch.permute(CHANNELS_LAST).contiguous().numpy()} for batch in batches]
        ranges = quantizer.calibrate({SIGNATURE: inputs}, ranges, num_threads=torch.get_num_threads())
    _narrow(ranges, model)
    return bytes(quantizer.quantize(ranges).quantized_model)


def _narrow(ranges: dict[str, dict[str, np.ndarray]], model: bytes) -> None:
    """Cut the calibrated ranges of the logits and of the inputs of SiLU. `ranges` has a "min" and "max" per tensor."""
    schema = require("ai_edge_litert.schema_py_generated", PURPOSE)
    parsed = schema.ModelT.InitFromPackedBuf(model)
    (graph,) = parsed.subgraphs

    def narrow(tensor_index: int, lowest: float, highest: float) -> None:
        limits = ranges[graph.tensors[tensor_index].name.decode()]
        for end in ("min", "max"):
            limits[end] = limits[end].clip(lowest, highest)

    for operator in graph.operators:
        if parsed.operatorCodes[operator.opcodeIndex].builtinCode == schema.BuiltinOperator.LOGISTIC:
            narrow(operator.inputs[0], LOWEST_SILU_INPUT, np.inf)
    for output in graph.outputs:
        narrow(output, *LOGIT_RANGE)


class LiteRtNetwork(ExportedNetwork):
    def __init__(self, path: Path, device: torch.device, amp: str) -> None:
        require("ai_edge_litert", f"Running {path}")
        runtime = require("ai_edge_litert.interpreter", f"Running {path}")
        warn_unless_cpu(path, device)
        content = path.read_bytes()
        try:
            with ZipFile(io.BytesIO(content)) as archive:
                stored = archive.read(JSON_FILE)
        except (BadZipFile, KeyError) as error:
            raise ValueError(f"it is truncated, or export.py did not write it: it has no {JSON_FILE}") from error
        try:
            interpreter = runtime.Interpreter(model_content=content, num_threads=torch.get_num_threads())
            runner = interpreter.get_signature_runner(SIGNATURE)
        except (ValueError, RuntimeError) as error:
            raise unreadable(path, "a LiteRT model", error) from error

        ((input_name, input_details),) = runner.get_input_details().items()
        batch_size, height, width, channels = input_details["shape"].tolist()
        super().__init__(from_json(stored), (batch_size, channels, height, width), None, device, torch.float32)
        self.runner = runner
        self.input_name = input_name
        self.input_quantization = input_details["quantization"]
        outputs = runner.get_output_details()
        self.output_names = [f"output_{index}" for index in range(len(outputs))]
        self.output_quantizations = [outputs[name]["quantization"] for name in self.output_names]
        self.lock = Lock()  # an interpreter serves one thread at a time

    def infer(self, images: Tensor) -> list[Tensor]:
        pixels = quantized(images.permute(CHANNELS_LAST).contiguous().numpy(), *self.input_quantization)
        with self.lock:
            results = self.runner(**{self.input_name: pixels})
        outputs = [torch.from_numpy(results[name]) for name in self.output_names]
        if self.decoder is None:
            return outputs
        return [output.permute(CHANNELS_FIRST) for output in outputs]

    def to_logits(self, values: Tensor, output_index: int) -> Tensor:
        scale, zero_point = self.output_quantizations[output_index]
        if scale == NOT_QUANTIZED:
            return values
        return values.float().sub_(zero_point).mul_(scale)


def quantized(values: np.ndarray, scale: float, zero_point: int) -> np.ndarray:
    """Return `values / scale + zero_point`, rounded and clipped to int8. OpenCV does all of that in one pass."""
    if scale == NOT_QUANTIZED:
        return values
    rows = values.reshape(len(values), -1)
    return cv2.addWeighted(rows, 1 / scale, rows, 0, zero_point, dtype=cv2.CV_8S).reshape(values.shape)


FORMAT = ExportFormat(
    ending=".tflite",
    write=write_tflite,
    open=LiteRtNetwork,
    options=("batch_size", "int8", "raw"),
    packages=("ai_edge_litert",),
    converter_packages=("litert_torch",),
    int8_is_raw=True,
)
