"""Running exports: in ONNX Runtime, in OpenVINO and as TorchScript."""

import json
import warnings
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ...data.files.yaml_files import read_yaml
from ...utils.boxes import xyxy_to_xywh
from ...utils.console import log
from ...utils.errors import InputError, as_input_error
from ...utils.optional import require
from ..devices import PRECISION_NAMES, network_input, select_dtype
from ..weights.formats import export_format
from .base import Network
from .metadata import TORCHSCRIPT_FILE, from_plain

CPU = torch.device("cpu")


def open_export(path: Path, device: torch.device, amp: str) -> "ExportedNetwork":
    """Load an export. Its `metadata.names` is empty if the file holds none."""
    runtimes: dict[Any, Any] = {"onnx": OnnxNetwork, "openvino": OpenVinoNetwork, "torchscript": ScriptedNetwork}
    with as_input_error(path):
        network = runtimes[export_format(path)](path, device, amp)
    if amp not in ("auto", "off") and network.dtype != select_dtype(amp, device):
        raise InputError(f"{path} runs in {PRECISION_NAMES[network.dtype]} here, not {amp}; leave out --half and --amp")
    return network


def _unreadable(path: Path, kind: str, error: Exception) -> InputError:
    reason = [line for line in str(error).splitlines() if line.strip()][-1:]
    return InputError(f"{path} is truncated, or is not {kind} that can run here: {''.join(reason)[:300]}")


class ExportedNetwork(Network):
    """An export, which takes any number of images even if its batch size is fixed.

    Shapes have None, or a name, for a free dimension.
    """

    def __init__(
        self,
        stored: Mapping[str, Any],
        input_shape: Sequence[Any],
        output_shape: Sequence[Any] | None,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        super().__init__(from_plain(stored), device, dtype)
        if len(input_shape) != 4 or input_shape[1] != 3 or (output_shape and len(output_shape) != 3):
            raise ValueError(
                "an export maps (batch, 3, height, width) to (batch, boxes, 5 + classes), "
                f"but this one maps {list(input_shape)} to {output_shape}"
            )
        self.batch_size, _, height, width = (side if isinstance(side, int) else None for side in input_shape)
        self.metadata.input_size = (width, height) if width and height else None
        self.metadata.imgsz = max(self.metadata.input_size or [0]) or self.metadata.imgsz
        self.input_device, self.input_dtype = CPU, torch.float32
        self.class_count = len(self.metadata.names)
        if output_shape and isinstance(output_shape[2], int) and self.metadata.nms_conf is None:
            if self.class_count not in (0, output_shape[2] - 5) or output_shape[2] < 6:
                raise ValueError(f"its output {output_shape} is not YOLOv3's (batch, boxes, 5 + classes)")
            self.class_count = output_shape[2] - 5
        if not self.class_count:
            raise ValueError("it does not say how many classes it has")
        self._warned_of_threshold = False

    @abstractmethod
    def infer(self, images: Tensor) -> Tensor:
        """Run one batch of the size and type that the file demands."""

    def prepare(self, images: Tensor) -> Tensor:
        return network_input(images, self.input_device, self.input_dtype)

    def forward(self, images: Tensor) -> tuple[Tensor, None]:
        """With NMS in the file, rows are x1, y1, x2, y2, confidence, class, and zeros after the last detection."""
        size, outputs = self.batch_size or len(images), []
        for batch in images.to(self.input_device, self.input_dtype).split(size):
            padded = (
                torch.cat([batch, batch[-1:].expand(size - len(batch), -1, -1, -1)]) if len(batch) < size else batch
            )
            outputs.append(self.infer(padded.contiguous())[: len(batch)])
        return (outputs[0] if len(outputs) == 1 else torch.cat(outputs)).to(self.device, torch.float32), None

    def candidates(self, images: Tensor, min_objectness: float) -> tuple[Tensor, Tensor]:
        built_in = self.metadata.nms_conf
        if built_in is None:
            # An export's whole output is large, so each batch is thinned before the next is run.
            size, indices, rows = self.batch_size or len(images), [], []
            for start in range(0, len(images), size):
                index, found = super().candidates(images[start : start + size], min_objectness)
                indices.append(index + start)
                rows.append(found)
            return torch.cat(indices), torch.cat(rows)
        if min_objectness < built_in - 1e-6 and not self._warned_of_threshold:
            self._warned_of_threshold = True
            log.warning(
                f"this export's own NMS drops everything under confidence {built_in:g}, so a threshold of "
                f"{min_objectness:g} finds no more. Export with that --conf-thres, or without --nms"
            )
        return _as_candidates(self(images)[0], self.class_count, min_objectness)


def _as_candidates(detections: Tensor, class_count: int, min_confidence: float) -> tuple[Tensor, Tensor]:
    """Turn (batch, n, 6) detections back into decoded rows. Those that share a box become one row again."""
    images, ranks = (detections[..., 4] > min_confidence).nonzero(as_tuple=True)
    found = detections[images, ranks]
    boxes, box = torch.cat([images[:, None], found[:, :4]], 1).unique(dim=0, return_inverse=True)
    confidences = found.new_zeros(len(boxes), class_count).index_put_((box, found[:, 5].long()), found[:, 4])
    best = confidences.amax(1, keepdim=True)
    return boxes[:, 0].long(), torch.cat([xyxy_to_xywh(boxes[:, 1:]), best, confidences / best], 1)


class OnnxNetwork(ExportedNetwork):
    def __init__(self, path: Path, device: torch.device, amp: str) -> None:
        runtime = require("onnxruntime", f"Running {path}")
        providers: list[Any] = ["CPUExecutionProvider"]
        if device.type == "cuda" and "CUDAExecutionProvider" in runtime.get_available_providers():
            providers.insert(0, ("CUDAExecutionProvider", {"device_id": device.index}))
        elif device.type != "cpu":
            log.warning(f"{path} runs on the CPU, not {device}. For CUDA: pip install onnxruntime-gpu")
        settings = runtime.SessionOptions()
        settings.intra_op_num_threads, settings.log_severity_level = torch.get_num_threads(), 3
        # Spinning between runs would take the cores that decode and write images.
        settings.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            session = runtime.InferenceSession(str(path), settings, providers=providers)
            images, output = session.get_inputs()[0], session.get_outputs()[0]
        except Exception as error:  # its errors share no base class
            raise _unreadable(path, "an ONNX model", error) from error
        dtype = torch.float16 if images.type == "tensor(float16)" else torch.float32
        super().__init__(session.get_modelmeta().custom_metadata_map, images.shape, output.shape, device, dtype)
        self.session, self.input_name, self.output_name, self.input_dtype = session, images.name, output.name, dtype

    def infer(self, images: Tensor) -> Tensor:
        return torch.from_numpy(self.session.run([self.output_name], {self.input_name: images.numpy()})[0])


class OpenVinoNetwork(ExportedNetwork):
    def __init__(self, path: Path, device: torch.device, amp: str) -> None:
        openvino = require("openvino", f"Running {path}")
        xml, *others = sorted(path.glob("*.xml")) if path.is_dir() else [path]
        if others:
            raise ValueError(f"it holds {xml.name} and {others[0].name}; name one of them")
        if device.type != "cpu":
            log.warning(f"{path} runs on the CPU, not {device}")
        precisions = {torch.float32: "f32", torch.bfloat16: "bf16", torch.float16: "f16"}
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": torch.get_num_threads(),
            "INFERENCE_PRECISION_HINT": precisions[select_dtype(amp, CPU)],
            "ENABLE_CPU_PINNING": False,  # two pinned processes would choose the same cores
        }
        try:
            compiled = openvino.Core().compile_model(str(xml), "CPU", settings)
        except RuntimeError as error:
            raise _unreadable(path, "an OpenVINO model", error) from error
        used = compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()
        dtype = next((dtype for dtype, name in precisions.items() if name == used), torch.float32)
        shapes = [
            [side.get_length() if side.is_static else None for side in port.get_partial_shape()]
            for port in (compiled.input(0), compiled.output(0))
        ]
        stored = read_yaml(xml.with_suffix(".yaml")) if xml.with_suffix(".yaml").is_file() else {}
        super().__init__(stored, shapes[0], shapes[1], device, dtype)
        self.compiled = compiled

    def infer(self, images: Tensor) -> Tensor:
        # A request of its own lets threads share the network, and the result keep its memory without a copy.
        request = self.compiled.create_infer_request()
        return torch.from_numpy(request.infer([images.numpy()], share_inputs=True, share_outputs=True)[0])


class ScriptedNetwork(ExportedNetwork):
    def __init__(self, path: Path, device: torch.device, amp: str) -> None:
        files = {TORCHSCRIPT_FILE: ""}
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # that TorchScript is deprecated
                module = torch.jit.load(path, device, _extra_files=files)
        except RuntimeError as error:
            raise _unreadable(path, "TorchScript", error) from error
        stored = json.loads(files[TORCHSCRIPT_FILE] or "{}")
        if "shape" not in stored:
            raise ValueError(f"it has no {TORCHSCRIPT_FILE} with its input shape, so it is not a YOLOv3 export")
        if stored.get("device", device.type) != device.type:
            raise ValueError(f"it was traced on {stored['device']}, and cannot run on {device}. Match --device")
        dtype = next(module.parameters()).dtype
        super().__init__(stored, stored["shape"], None, device, dtype)
        self.module, self.input_device, self.input_dtype = module, device, dtype

    def infer(self, images: Tensor) -> Tensor:
        with torch.jit.optimized_execution(False):  # type: ignore[attr-defined]  # its profiling runs take seconds
            return self.module(images)[0]
