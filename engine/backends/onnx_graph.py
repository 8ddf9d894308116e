"""Building the ONNX graph of a network, which the ONNX and OpenVINO formats both start from."""

import io
from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch

from ...utils.optional import require
from .onnx_nms import append_nms
from .record import ExportJob
from .tracing import Traceable, tracing

if TYPE_CHECKING:
    from onnx import ModelProto, ValueInfoProto

INPUT_NAME = "images"
FREE_INPUT_AXES = {0: "batch", 2: "height", 3: "width"}


def build_onnx(job: ExportJob, dtype: torch.dtype = torch.float32) -> "ModelProto":
    """Return a model from `images` in `dtype` to `output0`, simplified and with NMS if the job says so."""
    options = job.options
    model = _trace(job, dtype, "decoded" if job.has_nms else "output0")
    if options.simplify:
        model = require("onnxslim", "--simplify").slim(model)
    if job.has_nms:
        multi_label = job.metadata.multi_label
        model = append_nms(model, job.model.nc, multi_label, options.conf_thres, options.iou_thres, options.max_det)
    return model


def _trace(job: ExportJob, dtype: torch.dtype, output_name: str) -> "ModelProto":
    onnx = require("onnx", "Exporting to ONNX or OpenVINO")
    batch_size, channels, height, width = job.input_shape
    example_shape = job.input_shape
    free_axes = None
    # Most CPUs take a minute to run YOLOv3 in fp16, so it is traced small, with sizes that are fixed afterwards.
    if job.options.dynamic or dtype == torch.float16:
        side = 2 * job.metadata.stride
        example_shape = (2, channels, side, side)
        free_axes = {INPUT_NAME: FREE_INPUT_AXES}

    buffer = io.BytesIO()
    with tracing():
        torch.onnx.export(
            Traceable(job, dtype),
            (torch.zeros(example_shape, dtype=dtype),),
            buffer,  # type: ignore[arg-type]  # this exporter also takes a file object
            input_names=[INPUT_NAME],
            output_names=[output_name],
            dynamic_axes=free_axes,
            opset_version=job.options.opset,
            dynamo=False,  # the newer exporter needs a further package, and opset 18 or more
        )
    model = onnx.load_from_string(buffer.getvalue())

    head = job.model.head
    if job.options.dynamic:
        _set_shape(model.graph.input[0], ["batch", channels, "height", "width"])
        _set_shape(model.graph.output[0], ["batch", "boxes", head.no])
    else:
        cell_count = sum(rows * columns for rows, columns in job.model.grid_shapes(height, width))
        _set_shape(model.graph.input[0], job.input_shape)
        _set_shape(model.graph.output[0], [batch_size, head.na * cell_count, head.no])
    return model


def _set_shape(port: "ValueInfoProto", shape: Sequence[int | str]) -> None:
    onnx = require("onnx", "Exporting to ONNX or OpenVINO")
    port.CopyFrom(onnx.helper.make_tensor_value_info(port.name, port.type.tensor_type.elem_type, shape))
