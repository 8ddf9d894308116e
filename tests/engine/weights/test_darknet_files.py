"""Darknet's .weights and .names files, against the network written out by hand."""

import struct

import numpy as np
import pytest
import torch
from small_darknet import CFG, IMAGES, LAYERS, assert_right, by_hand, weights_bytes

from yolov3 import ComputeLoss, DetectMultiBackend, InputError, Model, export
from yolov3.engine.weights.checkpoint import save_checkpoint, to_checkpoint
from yolov3.engine.weights.locate import build_model, read_weights
from yolov3.models.darknet.translation import translate_cfg


@pytest.fixture
def path(tmp_path):
    (tmp_path / "net.cfg").write_text(CFG)
    (tmp_path / "net_final.weights").write_bytes(weights_bytes())
    return tmp_path / "net_final.weights"


@pytest.mark.parametrize("old_header", [False, True])
def test_outputs_are_darknets(path, old_header):
    path.write_bytes(weights_bytes(old_header=old_header))
    backend = DetectMultiBackend(path)
    assert_right(backend(IMAGES)[0])
    assert (backend.imgsz, backend.stride) == (96, 4)


def test_it_survives_our_checkpoint_and_onnx(path, tmp_path):
    save_checkpoint(to_checkpoint(read_weights(path)), tmp_path / "ours.pt")
    assert_right(DetectMultiBackend(tmp_path / "ours.pt")(IMAGES)[0])
    pytest.importorskip("onnx")
    assert_right(DetectMultiBackend(export.run(weights=path, include="onnx", dynamic=True, opset=12))(IMAGES))


def test_it_trains_on_other_classes(path):
    for model in (Model(read_weights(path).model.yaml, nc=9), build_model(str(path.with_name("net.cfg")), nc=9)):
        loss, _ = ComputeLoss(model)(model(IMAGES), torch.tensor([[0, 8, 0.5, 0.5, 0.5, 0.7]]))
        loss.backward()
        assert model.head.darknet
        assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
        assert model.model[0].conv.weight.grad.any()


def test_a_backbone_only_starts_a_training(path):
    backbone = path.with_name("net.conv.2")
    backbone.write_bytes(weights_bytes(LAYERS[:2]))
    with pytest.raises(InputError, match="first 2 of the 5 convolutions"):
        DetectMultiBackend(backbone)
    model = read_weights(backbone, partial_ok=True).model
    assert torch.equal(model.model[1].conv.weight, LAYERS[1]["weight"])
    assert model.eval()(IMAGES)[0].isfinite().all()
    assert model.model[11].conv.weight.std() > 0


def test_weights_for_other_classes_only_start_a_training(path):
    path.with_name("net.cfg").write_text(CFG.replace("classes=2", "classes=5").replace("filters=14", "filters=20"))
    with pytest.raises(InputError, match=r"fits classes=2, but .* has classes=5"):
        read_weights(path)
    assert_right(read_weights(path, partial_ok=True).model.eval()(IMAGES)[0])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (weights_bytes()[:-10], "truncated"),
        (weights_bytes()[:14], "truncated"),
        (weights_bytes() + bytes(4), "another .cfg"),
        (weights_bytes()[:-4] + struct.pack("<f", np.nan), "NaN"),
    ],
    ids=["cut", "header", "longer", "nan"],
)
def test_damaged_weights_are_refused(path, content, message):
    path.write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_weights(path, partial_ok=True)


def test_flip_travels_with_the_model_and_freezing_does_not_stop_inference(path):
    assert read_weights(path).model.flip
    edited = CFG.replace("width=96", "width=96\nflip=0").replace("groups=2", "groups=2\nstopbackward=1")
    path.with_name("net.cfg").write_text(edited)
    assert not Model(read_weights(path).model.yaml).flip


@pytest.mark.parametrize("as_zip", [False, True])
def test_a_checkpoint_of_the_cfg_based_ultralytics_yolov3(path, as_zip):
    state = {}
    norm_names = {"scale": "weight", "bias": "bias", "mean": "running_mean", "variance": "running_var"}
    for index, layer in zip((0, 1, 8, 11, 14), LAYERS, strict=True):
        state[f"module_list.{index}.Conv2d.weight"] = layer["weight"]
        if "mean" in layer:
            state |= {f"module_list.{index}.BatchNorm2d.{name}": layer[key] for key, name in norm_names.items()}
        else:
            state[f"module_list.{index}.Conv2d.bias"] = layer["bias"]
    old = path.with_name("old.pt")
    torch.save({"best_fitness": np.array([0.5]), "model": state}, old, _use_new_zipfile_serialization=as_zip)

    with pytest.raises(InputError, match=r"older, \.cfg-based ultralytics/yolov3.*Give --cfg"):
        read_weights(old)
    decoded = DetectMultiBackend(old, cfg=str(path.with_name("net.cfg")))(IMAGES)[0]
    torch.testing.assert_close(decoded, by_hand(IMAGES, eps=1e-4, pool_edge=0), rtol=1e-3, atol=1e-3)


def test_the_cfg_is_needed_and_must_be_darknets(path):
    cfg = path.with_name("net.cfg").rename(path.with_name("other.cfg"))
    with pytest.raises(InputError, match="Give --cfg"):
        read_weights(path)
    with pytest.raises(InputError, match=r"a Darknet \.cfg"):
        read_weights(path, "yolov3.yaml")
    assert read_weights(path, str(cfg)).model.nc == 2


def test_where_names_come_from(path):
    def names(given=None):
        return read_weights(path, names=given).model.names

    assert names() == names(["a", "b", "c"]) == ["0", "1"]
    path.with_name("three.names").write_text("x\ny\nz\n")
    path.with_name("obj.names").write_bytes("\ufeffmotorbike\r\n猫 \r\n\r\n".encode())
    assert names() == names(["猫", "motorbike"]) == ["motorbike", "猫"]
    assert names(["motorcycle", "猫"]) == ["motorcycle", "猫"]
    path.with_name("data.yaml").write_text("train: images\nnames: [bike, cat]\n")
    assert DetectMultiBackend(path, data=path.with_name("data.yaml")).names == {0: "bike", 1: "cat"}
    assert names(["motorbike", "forklift"]) == ["motorbike", "猫"]
    path.with_name("net.names").write_text("only\n")
    with pytest.raises(InputError, match=r"net\.names has 1 name,"):
        names()


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CFG.replace("\n", "\r\n"),
        CFG.replace("=", " = ").replace("\n", " \t\n\n  "),
        CFG.replace("classes=2", "classes=2 # was 80").replace("30,31", "30.0,31.0,"),
        CFG.upper(),
    ],
    ids=["windows", "spaces", "edited", "capitals"],
)
def test_a_cfg_as_people_save_it(path, saved):
    path.with_name("net.cfg").write_bytes(saved.encode())
    assert read_weights(path).model.yaml == translate_cfg(CFG)[0]
