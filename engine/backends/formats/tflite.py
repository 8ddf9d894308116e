"""LiteRT (TensorFlow Lite): one .tflite file, which litert-torch converts. Its images and maps have channels last."""

import io
from functools import partial
from pathlib import Path
from threading import Lock
from zipfile import BadZipFile, ZipFile

import numpy as np
import torch
from torch import Tensor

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
BATCHES_PER_CALL = 16  # the quantizer holds all that it is given in memory


def write_tflite(job: ExportJob, path: Path) -> None:
    call_converter("litert-torch", partial(_convert, job, path.name), path.parent)
    # LiteRT's own way to ship files with a model is a zip archive at its end.
    with ZipFile(path, "a") as archive:
        archive.writestr(JSON_FILE, to_json(job.metadata))


def _convert(job: ExportJob, file_name: str) -> None:
    converter = require("litert_torch", PURPOSE)
    raw_outputs = list(range(job.model.head.nl)) if job.is_raw else None
    module = converter.to_channel_last_io(Traceable(job), args=[0], outputs=raw_outputs)
    example = torch.zeros(job.input_shape).permute(CHANNELS_LAST).contiguous()
    model = converter.convert(module.eval(), (example,)).model_content()
    if job.precision == "int8":
        model = _quantize(model, job)
    Path(file_name).write_bytes(model)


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
        self.output_details = dict(sorted(runner.get_output_details().items()))
        self.lock = Lock()  # an interpreter serves one thread at a time

    def infer(self, images: Tensor) -> list[Tensor]:
        images = _quantized(images.permute(CHANNELS_LAST).contiguous(), *self.input_quantization)
        with self.lock:
            results = self.runner(**{self.input_name: images.numpy()})
        outputs = []
        for name, details in self.output_details.items():
            output = _dequantized(torch.from_numpy(results[name]), *details["quantization"])
            if self.decoder is not None:
                output = output.permute(CHANNELS_FIRST)
            outputs.append(output)
        return outputs


def _quantized(values: Tensor, scale: float, zero_point: int) -> Tensor:
    """A scale of 0 means that the tensor is not quantized."""
    if scale == 0:
        return values
    int8 = torch.iinfo(torch.int8)
    return (values / scale + zero_point).round_().clamp_(int8.min, int8.max).to(torch.int8)


def _dequantized(values: Tensor, scale: float, zero_point: int) -> Tensor:
    if scale == 0:
        return values
    return values.float().sub_(zero_point).mul_(scale)


FORMAT = ExportFormat(
    ending=".tflite",
    write=write_tflite,
    open=LiteRtNetwork,
    options=("batch_size", "int8", "raw"),
    packages=("ai_edge_litert",),
    converter_packages=("litert_torch",),
    int8_is_raw=True,
)
