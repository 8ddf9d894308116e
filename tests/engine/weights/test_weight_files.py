"""Pickles of ultralytics/yolov3, foreign files, and real weights."""

import os
import random
from functools import partial

import numpy as np
import pytest
import torch
from pickled_models import IMAGES, AutoShape, Focus, WindowsPath, by_hand, pickled_model, save
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from yolov3 import DetectMultiBackend, InputError, Model
from yolov3.engine.weights.locate import read_weights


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
