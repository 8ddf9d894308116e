"""What an export format declares, and what its writer is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor

from ...models.yolo import Model
from ..options.export import ExportOptions
from .base import Metadata, Network

Precision = Literal["fp32", "fp16", "int8"]

# A batch is read only when it is needed, because all of them together could fill the memory.
ReadBatch = Callable[[], Tensor]


@dataclass(frozen=True)
class ExportJob:
    """One file or folder to write."""

    model: Model  # fp32, on the CPU, in evaluation mode. A writer must not change it
    metadata: Metadata  # to be stored in the export
    options: ExportOptions
    source: Path  # the weights
    size: tuple[int, int]  # the input's width and height
    precision: Precision
    device: torch.device
    calibration: Sequence[ReadBatch] = ()  # for INT8: batches of `input_shape` in 0..1

    @property
    def stem(self) -> str:
        return self.source.stem

    @property
    def input_shape(self) -> tuple[int, int, int, int]:
        """Batch, channels, height and width."""
        width, height = self.size
        return self.options.batch_size, self.model.yaml["ch"], height, width

    @property
    def dtype(self) -> torch.dtype:
        """The type to trace in, for a format that computes as it was traced. INT8 is quantized from fp32."""
        return torch.float16 if self.precision == "fp16" else torch.float32

    @property
    def has_nms(self) -> bool:
        return self.metadata.nms_conf is not None

    @property
    def nms_thresholds(self) -> list[float]:
        """The confidence that each class must exceed in the export's own NMS."""
        if isinstance(self.options.conf_thres, str):
            return self.metadata.thresholds or []
        return [self.options.conf_thres] * self.model.nc

    @property
    def is_raw(self) -> bool:
        return self.metadata.raw_head is not None


@dataclass(frozen=True)
class ExportFormat:
    """Registers a format's writer and runtime.

    Attributes:
        ending: What replaces the suffix of the weights: ".FORMAT" for a file, or "_FORMAT_model" for a folder.
        write: Writes a job to a path with that ending. Files that it writes beside the path are kept too.
        open: Loads such a path on a device, with a value of `--amp`. It raises ValueError for a damaged file.
        options: The names of the `ExportOptions` that act on this format, among those that only some formats take.
        packages: The optional packages that writing and running need.
        int8_packages: The further packages that `--int8` needs.
        converter_packages: The packages that only a converter's own process may import.
        int8_is_raw: Whether INT8 implies `--raw`, because nothing stays in floats to hold pixels beside probabilities.
        graph_suffix: For a folder, the suffix of the file in it that holds the graph.
        destination: Chooses the path, for a format whose usual name may be that of the user's own files.
    """

    ending: str
    write: Callable[[ExportJob, Path], None]
    open: Callable[[Path, torch.device, str], Network]
    options: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()
    int8_packages: tuple[str, ...] = ()
    converter_packages: tuple[str, ...] = ()
    int8_is_raw: bool = False
    graph_suffix: str | None = None
    destination: Callable[[ExportJob], Path] | None = None

    def graph_files(self, path: Path) -> list[Path]:
        """Return the graphs of this format in a folder, or the path itself if it is one."""
        if self.graph_suffix is None:
            return []
        files = sorted(path.iterdir()) if path.is_dir() else [path]
        return [file for file in files if file.suffix.lower() == self.graph_suffix and not file.name.startswith("._")]

    def graph_file(self, path: Path) -> Path:
        """Return the one graph that a path means."""
        files = self.graph_files(path)
        if not files:
            raise ValueError(f"it holds no {self.graph_suffix} file")
        if len(files) > 1:
            raise ValueError(f"it holds {files[0].name} and {files[1].name}; name one of them")
        return files[0]
