import copy
import sys

import pytest
import torch
from timm_stand_in import serve_stand_ins, timm

from yolov3 import DetectMultiBackend, InputError, Model, load
from yolov3.engine.weights.checkpoint import Weights, to_checkpoint
from yolov3.models.cpu.layers import use_cpu_layers

pytestmark = pytest.mark.slow  # importing timm takes seconds


def spec(architecture="test_resnet", second_row=(0, 1, "Level", [16])):
    backbone = [[-1, 1, "Timm", [architecture]], list(second_row)]
    return {"nc": 2, "anchors": 2, "backbone": backbone, "head": [[-1, 1, "Detect", ["nc", "anchors"]]]}


@pytest.mark.parametrize(
    "name", ["hf-hub:timm/resnet18", "local-dir:folder", "../resnet18", "resnet18.a1_in1k", "resnet18\n/", "nothing", 5]
)
def test_a_name_in_a_checkpoint_reaches_timm_only_if_it_is_an_architecture(name, tmp_path, monkeypatch):
    checkpoint = to_checkpoint(Weights(Model(spec()))) | {"spec": spec(name)}
    torch.save(checkpoint, tmp_path / "edited.pt")
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: pytest.fail("the name reached timm"))
    with pytest.raises(InputError, match=r"name of an architecture|has no nothing"):
        load(tmp_path / "edited.pt")


def test_a_checkpoint_opens_without_a_download_and_says_when_timm_is_missing(tmp_path, monkeypatch):
    downloads = serve_stand_ins(monkeypatch)
    model = Model(spec("resnetblur18")).eval()  # its blur filters are buffers that timm does not save
    torch.save(to_checkpoint(Weights(model)), tmp_path / "net.pt")
    images = torch.rand(1, 3, 64, 96)
    opened = DetectMultiBackend(tmp_path / "net.pt", device="cpu")
    torch.testing.assert_close(opened(images)[0], model(images)[0], rtol=1e-3, atol=1e-3)
    assert downloads == []

    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(InputError, match="pip install timm"):
        load(tmp_path / "net.pt")


@pytest.mark.parametrize(
    ("faulty", "message"),
    [
        (spec(second_row=(0, 1, "Conv", [8])), "Pick one with a Level row"),
        (spec(second_row=(0, 1, "Level", [64])), "stride 2, 4, 8, 16, 32, and none of stride 64"),
        (spec(second_row=(0, 1, "Level", [[8]])), "none of stride"),
        (spec(second_row=(-2, 1, "Timm", ["resnet18"])), "only the first layer"),
        (spec() | {"ch": 1}, "reads the RGB image"),
        (spec("levit_128s"), "line up with an image of any size"),
    ],
)
def test_faulty_rows_are_named(faulty, message):
    with pytest.raises(ValueError, match=message):
        Model(faulty)


def test_the_cpu_layers_leave_a_pool_that_pads_in_its_own_way():
    plain = torch.nn.Sequential(timm.layers.create_pool2d("max", 3, 2, padding="same"))
    replaced = copy.deepcopy(plain)
    use_cpu_layers(replaced, torch.float32)
    images = torch.rand(1, 2, 8, 8)
    assert torch.equal(replaced(images), plain(images))
