"""TorchScript files, on devices other than the one that wrote them."""

import pytest
import torch
from exports import IMAGES, PICTURES, exported, lively_model

from yolov3 import DetectMultiBackend


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_the_graph_names_no_device(tmp_path):
    module = torch.jit.load(exported(lively_model(), tmp_path, "torchscript"))
    assert "Device" not in str(module.inlined_graph)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_fp32_is_not_traced_as_tf32(tmp_path):
    before = torch.backends.cudnn.conv.fp32_precision
    graph = torch.jit.load(exported(lively_model(), tmp_path, "torchscript")).inlined_graph
    allow_tf32 = [list(node.inputs())[-1].toIValue() for node in graph.findAllNodes("aten::_convolution")]
    assert allow_tf32 == [False] * 13
    assert torch.backends.cudnn.conv.fp32_precision == before


@pytest.mark.cuda
@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("checked_on", ["cpu", "0"])
def test_one_file_runs_on_the_cpu_and_on_cuda(tmp_path, checked_on, raw):
    model = lively_model()
    path = exported(model, tmp_path, "torchscript", device=checked_on, raw=raw)
    expected = model(IMAGES)[0]
    for device in ("cpu", "0"):
        backend = DetectMultiBackend(path, device)
        torch.testing.assert_close(backend(IMAGES).cpu(), expected, rtol=0.05, atol=0.05)
        assert len(backend.candidates(PICTURES, 0.0)[1]) == 5 * 90
