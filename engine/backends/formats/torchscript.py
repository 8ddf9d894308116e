"""TorchScript, which runs in PyTorch and LibTorch."""

import json
import warnings
from pathlib import Path

import torch
from torch import Tensor

from ....utils.errors import InputError
from ..exported import ExportedNetwork, unreadable
from ..metadata import from_entries, to_entries
from ..record import ExportFormat, ExportJob
from ..tracing import Traceable, tracing

METADATA_FILE = "config.txt"  # as in ultralytics/yolov3; it holds JSON


def write_torchscript(job: ExportJob, path: Path) -> None:
    dtype = torch.float16 if job.precision == "fp16" else torch.float32
    if dtype == torch.float16 and job.device.type == "cpu":
        raise InputError("TorchScript in fp16 is for accelerators; give --half a --device such as 0")
    example = torch.zeros(job.input_shape, dtype=dtype, device=job.device)
    channels = example.shape[1]
    shape = [None, channels, None, None] if job.options.dynamic else job.input_shape
    entries = {"shape": shape, "device": job.device.type} | to_entries(job.metadata)
    with tracing(), path.open("wb") as file:
        traced = torch.jit.trace(Traceable(job, dtype).to(job.device), example, check_trace=False)
        torch.jit.save(traced, file, {METADATA_FILE: json.dumps(entries)})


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
        if entries.get("device", device.type) != device.type:
            raise ValueError(f"it was traced on {entries['device']}, and cannot run on {device}. Match --device")

        dtype = next(module.parameters()).dtype
        super().__init__(from_entries(entries), entries["shape"], None, device, dtype)
        self.module = module
        self.input_device = device
        self.input_dtype = dtype

    def infer(self, images: Tensor) -> Tensor:
        with torch.jit.optimized_execution(False):  # type: ignore[attr-defined]  # its profiling runs take seconds
            return self.module(images)[0]


FORMAT = ExportFormat(
    ending=".torchscript",
    write=write_torchscript,
    open=TorchScriptNetwork,
    options=("batch_size", "dynamic", "half"),
)
