"""Export weights. Each file is run and compared with its source before it takes its place."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...data.images import read_image
from ...data.letterbox import Letterbox, scaled_size
from ...data.reading.read import describe_dataset, read_dataset
from ...utils.console import log
from ...utils.errors import InputError, NoLabelsError
from ...utils.optional import require
from ..backends.input_size import settle_input_size
from ..backends.metadata import to_plain
from ..backends.onnx_nms import append_nms
from ..backends.openvino import write_openvino
from ..backends.pytorch import metadata_of
from ..backends.runtimes import CPU, open_export
from ..backends.tracing import trace_onnx, write_torchscript
from ..devices import network_input, select_device
from ..options.export import ExportOptions
from ..weights.formats import ENDINGS
from ..weights.locate import check_cfg_is_used, is_names_file, locate_weights, read_for_inference
from .verify import TOLERANCES, decoded_difference, detections_difference, pattern_images

CHECK_IMAGES = 2
INT8_CHECK_IMAGES = 8


def export_weights(options: ExportOptions) -> list[Path]:
    """Write each format beside the weights, and return the paths in the order of `include`."""
    _require_packages(options)
    exporter = Exporter(options)
    return [exporter.export(name) for name in options.include]


def _require_packages(options: ExportOptions) -> None:
    """Find what is missing before any work is done."""
    needs = {"onnx": ("onnx", "onnxruntime"), "openvino": ("onnx", "openvino"), "torchscript": ()}
    for name in options.include:
        for package in needs[name]:
            require(package, f"--include {name}")
    if options.simplify:
        require("onnxslim", "--simplify")
    if options.int8:
        require("nncf", "--int8")


class Exporter:
    def __init__(self, options: ExportOptions) -> None:
        self.options = options
        self.device = select_device(options.device)
        if options.half and "torchscript" in options.include and self.device == CPU:
            raise InputError("TorchScript in fp16 is for accelerators; give --half a --device such as 0")
        self.source = locate_weights(options.weights)
        check_cfg_is_used(options.cfg, [self.source])
        weights = read_for_inference(self.source, options.cfg, options.data)
        self.model = weights.model.requires_grad_(False).eval()
        if self.model.yaml["ch"] != 3:
            raise InputError(f"{self.source} takes {self.model.yaml['ch']} channels; only RGB networks are exported")
        self.metadata = metadata_of(weights)
        self.size = settle_input_size(options.imgsz, self.metadata, self.source)
        self.metadata.imgsz = max(self.size)
        self.image_paths = self._sample_paths()

    def export(self, format_name: str) -> Path:
        options = self.options
        int8 = options.int8 and format_name == "openvino"
        precision = "int8" if int8 else "fp16" if options.half else "fp32"
        destination = self.source.with_name(self.source.stem + "_int8" * int8 + ENDINGS[format_name])
        # With NMS, a test image may give no detection to compare, so the network is first checked without it.
        stages = [False, True] if options.nms and not int8 else [options.nms]
        difference = 0.0
        for nms in stages:
            with self._scratch_folder() as scratch:
                draft = Path(scratch) / destination.name
                self._write(format_name, precision, nms, draft)
                difference = max(difference, self._difference(draft, precision))
                if not difference <= TOLERANCES[precision]:
                    raise InputError(
                        f"the {precision} {format_name} export differs from {self.source} by {difference:.3g}, where "
                        f"{TOLERANCES[precision]} is allowed, so it was not saved"
                        + ". Export in a higher precision"
                        * (precision != "fp32")
                    )
                if nms == options.nms:
                    size = _move_into_place(draft, destination)
        shape = "any size" if options.dynamic else f"{options.batch_size} x 3 x {self.size[1]} x {self.size[0]}"
        log.info(
            f"Saved {destination}: {size / 1e6:.1f} MB, {precision}, {shape}; within {difference:.1g} of its source"
        )
        return destination

    def _sample_paths(self) -> list[str]:
        """Choose images from all over --data's training split, so that calibration does not see what is scored."""
        data = self.options.data
        if not data or is_names_file(data):
            if self.options.int8:
                raise InputError(
                    "--int8 is calibrated on images like those it will see; give a folder of them as --data"
                )
            return []
        splits = describe_dataset(data).splits
        split = "train" if "train" in splits else next(iter(splits), "train")
        try:
            paths = read_dataset(data, split, skip_bad=True).paths
        except NoLabelsError as error:
            paths = np.array(error.images)
        return np.random.default_rng(0).permutation(paths)[: self.options.calibration_images].tolist()

    def _batch(self, start: int, count: int, size: tuple[int, int]) -> Tensor:
        """Return (count, 3, height, width) in 0..1: letterboxed images of --data, or else a pattern."""
        if self.image_paths:
            paths = [self.image_paths[index % len(self.image_paths)] for index in range(start, start + count)]
            images = torch.from_numpy(np.stack([_letterboxed(path, size) for path in paths]))
        else:
            images = pattern_images(count, size)
        return network_input(images, CPU, torch.float32).contiguous()

    def _scratch_folder(self) -> TemporaryDirectory[str]:
        try:
            return TemporaryDirectory(prefix=".export-", dir=self.source.parent, ignore_cleanup_errors=True)
        except OSError as error:
            raise InputError(
                f"exports are saved beside the weights, but {self.source.parent} cannot be written to "
                f"({error.strerror}). Copy the weights elsewhere"
            ) from error

    def _write(self, format_name: str, precision: str, nms: bool, path: Path) -> None:
        options = self.options
        metadata = (
            replace(self.metadata, nms_conf=options.conf_thres, nms_iou=options.iou_thres) if nms else self.metadata
        )
        # OpenVINO stores fp16 weights from an fp32 graph, and picks its own precision when it runs.
        dtype = torch.float16 if precision == "fp16" and format_name != "openvino" else torch.float32
        example = torch.zeros(options.batch_size, 3, *self.size[::-1], dtype=dtype)
        if format_name == "torchscript":
            return write_torchscript(self.model, example.to(self.device), metadata, options.dynamic, path)
        graph = self._onnx_graph(example, nms)
        if format_name == "openvino":
            starts = range(0, len(self.image_paths), options.batch_size) if precision == "int8" else []
            calibration = [partial(self._batch, start, options.batch_size, self.size) for start in starts]
            return write_openvino(graph, metadata, precision == "fp16", calibration, path / f"{self.source.stem}.xml")
        for key, value in to_plain(metadata).items():
            graph.metadata_props.add(key=key, value=str(value))
        path.write_bytes(graph.SerializeToString())

    def _onnx_graph(self, example: Tensor, nms: bool) -> Any:
        options = self.options
        graph = trace_onnx(self.model, example, options.dynamic, options.opset, "decoded" if nms else "output0")
        if options.simplify:
            graph = require("onnxslim", "--simplify").slim(graph)
        if nms:
            limits = options.conf_thres, options.iou_thres, options.max_det
            graph = append_nms(graph, self.model.nc, self.metadata.multi_label, *limits)
        return graph

    @torch.no_grad()
    def _difference(self, path: Path, precision: str) -> float:
        """Run the file as val and detect would. A dynamic one also gets a shape that it was not traced with."""
        network = open_export(path, self.device, "off")
        count = INT8_CHECK_IMAGES if precision == "int8" else CHECK_IMAGES
        batches = [self._batch(0, count, self.size)]
        if self.options.dynamic:
            stride = self.metadata.stride
            batches.append(self._batch(0, count + 1, (self.size[0] + stride, max(self.size[1] - stride, stride))))
        conf, differences = network.metadata.nms_conf, []
        for images in batches:
            found, expected = network(images)[0].cpu(), self.model(images)[0]
            if not expected.isfinite().all():
                raise InputError(f"{self.source} gives NaN or infinite outputs; its training had diverged")
            if conf is None:
                differences.append(decoded_difference(found, expected, precision))
            else:
                differences.append(detections_difference(found, expected, conf, precision))
        return max(differences)


def _letterboxed(path: str, size: tuple[int, int]) -> np.ndarray:
    image = read_image(path, max(size))
    original = image.shape[1], image.shape[0]
    return Letterbox(original, scaled_size(original, size), size).draw(image)


def _move_into_place(draft: Path, destination: Path) -> int:
    """Replace only our own files, as a folder may hold others of the user's. Return their size in bytes."""
    moves: Sequence[tuple[Path, Path]] = [(draft, destination)]
    if draft.is_dir():
        destination.mkdir(exist_ok=True)
        moves = [(file, destination / file.name) for file in draft.iterdir()]
    return sum(file.replace(target).stat().st_size for file, target in moves)
