"""ncnn: a folder with the graph (.param), its weights (.bin) and its metadata (.json). pnnx converts it."""

import io
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor

from ....utils.optional import require
from ..converters import run_converter
from ..exported import ExportedNetwork, warn_unless_cpu
from ..metadata import JSON_FILE, from_json, to_json
from ..record import ExportFormat, ExportJob
from ..tracing import Traceable, tracing

MODEL_NAME = "model"  # pnnx names its files after its input, as model.ncnn.param and model.ncnn.bin
OK = 0


def write_ncnn(job: ExportJob, folder: Path) -> None:
    pnnx = require("pnnx", "--include ncnn")
    folder.mkdir()
    with tracing():
        traced = torch.jit.trace(Traceable(job), torch.zeros(job.input_shape), check_trace=False)
        archive = io.BytesIO()
        torch.jit.save(traced, archive)

    # pnnx also writes Python files and a graph of its own. It is given only relative paths, so it records none.
    with TemporaryDirectory(dir=folder.parent) as work:
        Path(work, f"{MODEL_NAME}.pt").write_bytes(archive.getvalue())
        shape = ",".join(map(str, job.input_shape))
        command = [pnnx.EXEC_PATH, f"{MODEL_NAME}.pt", f"inputshape=[{shape}]", f"fp16={int(job.precision == 'fp16')}"]
        run_converter("pnnx", command, Path(work))
        for suffix in (".param", ".bin"):
            name = f"{MODEL_NAME}.ncnn{suffix}"
            Path(work, name).replace(folder / name)
    (folder / JSON_FILE).write_text(to_json(job.metadata), encoding="utf-8")


class NcnnNetwork(ExportedNetwork):
    def __init__(self, path: Path, device: torch.device, amp: str) -> None:
        self.runtime = require("ncnn", f"Running {path}")
        graph = FORMAT.graph_file(path)
        warn_unless_cpu(path, device)
        metadata_file = graph.with_name(JSON_FILE)
        if not metadata_file.is_file():
            raise ValueError(f"it has no {JSON_FILE}, which export.py writes beside {graph.name}")
        metadata = from_json(metadata_file.read_bytes())

        net = self.runtime.Net()
        net.opt.num_threads = torch.get_num_threads()
        net.opt.use_vulkan_compute = False
        # Where the CPU has fp16, ncnn would use it for every layer, and round the pixels of the decoded boxes.
        net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
        if net.load_param(str(graph)) != OK or net.load_model(str(graph.with_suffix(".bin"))) != OK:
            raise ValueError("it is truncated, or is not an ncnn model that can run here")

        width, height = metadata.input_size or (None, None)
        super().__init__(metadata, (1, metadata.channels, height, width), None, device, torch.float32)
        self.net = net
        output_count = 1 if self.decoder is None else len(self.decoder.strides)
        self.output_names = [f"out{index}" for index in range(output_count)]

    def infer(self, images: Tensor) -> list[Tensor]:
        """ncnn has no batch axis."""
        image = images[0].contiguous().numpy()
        outputs = []
        with self.net.create_extractor() as extractor:
            extractor.input("in0", self.runtime.Mat(image).clone())
            for name in self.output_names:
                status, output = extractor.extract(name)
                if status != OK:
                    raise RuntimeError(f"ncnn failed with status {status}")
                outputs.append(torch.tensor(output.numpy()).unsqueeze(0))
        return outputs


FORMAT = ExportFormat(
    ending="_ncnn_model",
    write=write_ncnn,
    open=NcnnNetwork,
    options=("half", "raw"),
    packages=("pnnx", "ncnn"),
    graph_suffix=".param",
)
