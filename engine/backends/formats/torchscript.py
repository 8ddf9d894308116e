"""TorchScript, which runs in PyTorch and LibTorch, on any device."""

import io
import json
import warnings
from collections.abc import Sequence
from pathlib import Path
from zipfile import ZipFile

import torch
from torch import Tensor

from ....utils.errors import InputError
from ...devices import without_tf32
from ..exported import ExportedNetwork, unreadable
from ..metadata import from_entries, to_entries
from ..record import ExportFormat, ExportJob
from ..tracing import Traceable, small_example, tracing

METADATA_FILE = "config.txt"  # as in ultralytics/yolov3; it holds JSON
DEBUG_RECORD_SUFFIX = ".debug_pkl"


def write_torchscript(job: ExportJob, path: Path) -> None:
    dtype = job.dtype
    if dtype == torch.float16 and job.device.type == "cpu":
        raise InputError("TorchScript in fp16 is for accelerators; give --half a --device such as 0")
    _, channels, _, _ = job.input_shape
    shape = [None, channels, None, None] if job.options.dynamic else job.input_shape
    entries = {"shape": shape} | to_entries(job.metadata)
    archive = io.BytesIO()
    with tracing(), without_tf32():  # a trace keeps this setting in each convolution
        traced = torch.jit.trace(Traceable(job, dtype, any_size=True), small_example(job, dtype), check_trace=False)
        torch.jit.save(traced, archive, {METADATA_FILE: json.dumps(entries)})

    # The debug records hold the path of every Python file on the call stack. Loading does not need them.
    with ZipFile(archive) as source, ZipFile(path, "w") as shipped:
        for member in source.infolist():
            if not member.filename.endswith(DEBUG_RECORD_SUFFIX):
                shipped.writestr(member.filename, source.read(member), member.compress_type)


class TorchScriptNetwork(ExportedNetwork):
    def __init__(self, path: Path, device: torch.device, amp: str) -> None:
        extra_files = {METADATA_FILE: ""}
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # that TorchScript is deprecated
                module = torch.jit.load(path, device, _extra_files=extra_files)
        except RuntimeError as error:
            raise unreadable(path, "TorchScript", error) from error

        entries = json.loads(extra_files[METADATA_FILE] or "{}")
        if "shape" not in entries:
            raise ValueError(f"it has no {METADATA_FILE} with its input shape, so it is not a YOLOv3 export")
        if entries.get("device", device.type) != device.type:  # version 0.1.0 fixed the device in the graph
            raise ValueError(f"it was traced on {entries['device']}, and cannot run on {device}. Export it again")

        dtype = next(module.parameters()).dtype
        super().__init__(from_entries(entries), entries["shape"], None, device, dtype)
        self.to(device)
        self.module = module
        self.input_device = device
        self.input_dtype = dtype

    def infer(self, images: Tensor) -> Sequence[Tensor]:
        with torch.jit.optimized_execution(False):  # type: ignore[attr-defined]  # its profiling runs take seconds
            return self.module(images.contiguous())


FORMAT = ExportFormat(
    ending=".torchscript",
    write=write_torchscript,
    open=TorchScriptNetwork,
    options=("batch_size", "dynamic", "half", "raw"),
)
