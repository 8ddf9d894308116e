"""Pickles of ultralytics/yolov3, foreign files, and downloads."""

import os
import random
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import PureWindowsPath
from types import ModuleType
from unittest import mock

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from yolov3 import DetectMultiBackend, InputError, Model
from yolov3.engine.weights import locate as weights_module
from yolov3.engine.weights.locate import locate_weights, read_weights

MODULES = {name: ModuleType(name) for name in ("models", "models.common", "models.yolo", "pathlib")}


def foreign(name, base=nn.Module):
    """Return a class that pickles under another project's name."""
    module, _, title = name.rpartition(".")
    made = type(title, (base,), {"__module__": module})
    setattr(MODULES[module], title, made)
    return made


Conv, Focus = foreign("models.common.Conv"), foreign("models.common.Focus")
Detect, Detector = foreign("models.yolo.Detect"), foreign("models.yolo.Model")
AutoShape = foreign("models.common.AutoShape")
WindowsPath = foreign("pathlib.WindowsPath", PureWindowsPath)
IMAGES = torch.rand(1, 3, 16, 24, generator=torch.Generator().manual_seed(0))


def pickled_model(activation=nn.SiLU, seed=0):
    torch.manual_seed(seed)
    unit, head, model = Conv(), Detect(), Detector()
    unit.conv, unit.bn, unit.act = nn.Conv2d(3, 8, 3, 8, 1, bias=False), nn.BatchNorm2d(8, 1e-3), activation()
    unit.bn.running_mean.normal_()
    head.nc, head.stride, head.m = 2, torch.tensor([8.0]), nn.ModuleList([nn.Conv2d(8, 7, 1)])
    head.register_buffer("anchors", torch.tensor([[[2.0, 3.0]]]))
    head.register_buffer("anchor_grid", torch.ones(1, 1, 1, 1, 1, 2))
    head.grid = [torch.ones(1, 1, 2, 3, 2)]
    model.model, model.names = nn.Sequential(unit, head), {0: "cat", 1: "dog"}
    rows = {"backbone": [[-1, 1, "Conv", [8, 3, 8]]], "head": [[[0], 1, "Detect", ["nc", "anchors"]]]}
    model.yaml = {"nc": 2, "anchors": 3, "ch": 3, "a_forks_own_key": 1} | rows
    return model.half().eval()


def by_hand(model):
    unit, head = model.float().model
    t = head.m[0](unit.act(unit.bn(unit.conv(IMAGES)))).sigmoid()[0].flatten(1).T
    cells = torch.tensor([[x, y] for y in range(2) for x in range(3)])
    sizes = (2 * t[:, 2:4]) ** 2 * torch.tensor([16, 24])
    return torch.cat([(2 * t[:, :2] - 0.5 + cells) * 8, sizes, t[:, 4:]], 1)[None]


def save(content, path):
    with mock.patch.dict(sys.modules, MODULES):
        torch.save(content, str(path))
    return path


@pytest.mark.parametrize("activation", [nn.SiLU, nn.Hardswish, partial(nn.LeakyReLU, 0.1)])
def test_a_pickle_gives_its_own_outputs(tmp_path, activation):
    ema = pickled_model(activation)
    options = {"imgsz": 320, "save_dir": WindowsPath("C:/runs/exp")}
    scores = {"best_fitness": np.array([0.5]), "last": np.float64(0.4)}
    path = save({"model": pickled_model(seed=1), "ema": ema, "opt": options} | scores, tmp_path / "peer.pt")
    backend = DetectMultiBackend(path)
    torch.testing.assert_close(backend(IMAGES)[0], by_hand(ema))
    assert (backend.names, backend.imgsz) == ({0: "cat", 1: "dog"}, 320)
    rebuilt = Model(read_weights(path).model.yaml, nc=5)
    assert rebuilt.head.anchors.tolist() == [[[2, 3]]]
    assert type(rebuilt.model[0].act) is type(activation())


def test_a_fused_pickle_runs_but_is_not_fine_tuned(tmp_path):
    expected, model = by_hand(pickled_model()), pickled_model().float()
    unit = model.model[0]
    unit.conv = fuse_conv_bn_eval(unit.conv, unit.bn)
    del unit.bn
    unit.forward = unit.extra_repr  # a bound method, as fusing leaves one
    wrapper = AutoShape()
    wrapper.model = model
    path = save(wrapper, tmp_path / "fused.pt")
    torch.testing.assert_close(DetectMultiBackend(path)(IMAGES)[0], expected)
    with pytest.raises(InputError, match="holds a fused model"):
        read_weights(path, partial_ok=True)


def test_our_own_model_saved_whole(mini_cfg, tmp_path):
    model, images = Model(mini_cfg).eval(), torch.rand(1, 3, 32, 32)
    torch.save(model, tmp_path / "whole.pt")
    torch.testing.assert_close(read_weights(tmp_path / "whole.pt").model.eval()(images), model(images))


def test_nothing_in_a_pickle_is_run(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    path = save({"model": pickled_model(), "extra": MakesAFolder()}, tmp_path / "peer.pt")
    with pytest.raises(InputError, match=r"holds \w+\.mkdir"):
        read_weights(path)
    assert not (tmp_path / "made").exists()


def test_an_unknown_or_modified_layer_is_named(tmp_path):
    model = pickled_model()
    model.model[0].conv.padding = (0, 0)
    with pytest.raises(InputError, match=r"model\.0\.conv has padding=\(0, 0\)"):
        read_weights(save({"model": model}, tmp_path / "modified.pt"))
    model.model[0] = Focus()
    with pytest.raises(InputError, match=r"holds models\.common\.Focus"):
        read_weights(save({"model": model}, tmp_path / "unknown.pt"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"<!DOCTYPE html><html>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\xff\xd8\xff\xe0 a photo, perhaps", "not a PyTorch checkpoint"),
        (b"PK\x03\x04 the start of an archive", "truncated"),
        ({"conv.weight": torch.zeros(3)}, "bare state dict"),
        (nn.Conv2d(1, 1, 1), "does not hold a model"),
    ],
    ids=["empty", "html", "lfs", "jpeg", "cut", "state dict", "module"],
)
def test_a_foreign_file_is_named(tmp_path, content, message):
    path = tmp_path / "file.pt"
    path.write_bytes(content) if isinstance(content, bytes) else torch.save(content, path)
    with pytest.raises(InputError, match=rf"file\.pt.*{message}"):
        read_weights(path)


def test_any_damage_gives_a_model_or_a_message(tmp_path):
    whole, chooser, refused = save({"model": pickled_model()}, tmp_path / "a.pt").read_bytes(), random.Random(0), 0
    for _ in range(200):
        damaged, place = bytearray(whole), chooser.randrange(len(whole))
        damaged[place : place + chooser.choice([1, 1, 1, len(whole)])] = chooser.randbytes(1)
        (tmp_path / "b.pt").write_bytes(damaged)
        try:
            assert read_weights(tmp_path / "b.pt").model.nc == 2
        except InputError:
            refused += 1
    assert refused > 60


def test_a_released_name_is_downloaded_once(tmp_path, monkeypatch):
    (tmp_path / "served").mkdir()
    served = save({"model": pickled_model()}, tmp_path / "served" / "yolov3-tiny.pt")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served.parent)) as server:
        monkeypatch.setattr(weights_module, "RELEASE_URL", f"http://127.0.0.1:{server.server_port}/")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            assert read_weights("yolov3-tiny.pt").model.names == ["cat", "dog"]
            served.unlink()
            assert read_weights("yolov3-tiny.pt").model.names == ["cat", "dog"]
            with pytest.raises(InputError, match="404"):
                read_weights("yolov3-spp.pt")
            with pytest.raises(InputError, match="no such weights"):
                read_weights("yolov3-tniy.pt")
        finally:
            server.shutdown()


def test_a_real_checkpoint_gives_its_recorded_outputs(real_data):
    recorded = np.load(real_data / "weights" / "peer-slim-chess.npz")
    backend = DetectMultiBackend(real_data / "weights" / "peer-slim-chess.pt")
    decoded = backend(torch.from_numpy(recorded["image"]) / 255)[0]
    np.testing.assert_allclose(decoded, recorded["decoded"], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["yolov3", "yolov3-spp", "yolov3-tiny"])
def test_the_released_checkpoints_give_their_recorded_outputs(real_data, name):
    stem = real_data / "weights" / "releases" / f"v9.6.0-{name}"
    recorded = np.load(f"{stem}.npz")
    decoded = DetectMultiBackend(f"{stem}.pt")(torch.from_numpy(recorded["images"]).float())[0]
    np.testing.assert_allclose(decoded, recorded["decoded"], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("name", "imgsz", "ap"), [("yolov3-tiny.weights", 416, 0.149), ("yolov5n.pt", 640, 0.309)])
def test_real_weights_reach_their_reference_ap(real_data, tmp_path, name, imgsz, ap):
    from yolov3 import val

    files = {"weights": real_data / "weights" / name, "data": real_data / "datasets" / "coco80" / "data.yaml"}
    assert val.run(**files, imgsz=imgsz, amp="off", noplots=True, project=tmp_path).ap == pytest.approx(ap, abs=0.01)


def test_a_bare_export_is_the_one_beside_the_newest_checkpoint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for age, run in enumerate(("new", "old")):
        (folder := tmp_path / "runs/train" / run / "weights").mkdir(parents=True)
        (folder / "best.pt").touch()
        os.utime(folder / "best.pt", (100 - age, 100 - age))
    (tmp_path / "runs/train/old/weights/best.onnx").touch()
    with pytest.raises(InputError, match=r"no best\.onnx here, or beside .*new"):
        locate_weights("best.onnx")
    (tmp_path / "runs/train/new/weights/best.onnx").touch()
    assert locate_weights("best.onnx").parent.parent.name == "new"
