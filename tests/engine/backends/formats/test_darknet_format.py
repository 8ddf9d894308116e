"""Darknet exports, judged by OpenCV 4 and by the original Darknet."""

from copy import deepcopy

import pytest
import torch
from darknet_files import assert_same_boxes, convolutional, in_darknet, in_opencv4, v4_tiny, write_random
from exports import IMAGES, NAMES, assert_no_paths, exported, lively_model, saved
from torch import nn

from yolov3 import DetectMultiBackend, InputError, Model, export, train
from yolov3.engine.weights.locate import read_weights
from yolov3.models.branches import Branch, join_branches, split_branches

IMAGE = IMAGES[:1]
CLASSIC = "".join(
    [
        "[net]\nwidth=96\nheight=64\nchannels=3\n",
        convolutional(8, 3, 2),
        convolutional(8, 3),
        "[shortcut]\nfrom=-2\nactivation=linear\n[maxpool]\nsize=2\nstride=2\n[maxpool]\nsize=2\nstride=1\n",
        convolutional(8, 3, 2),
        convolutional(14, 1, 1, "activation=linear"),
        "[yolo]\nmask=2,3\nanchors=8,8, 12,9, 20,21, 30,31\nclasses=2\nnum=4\n",
        "[route]\nlayers=-3\n[upsample]\nstride=2\n[route]\nlayers=-1,-6\n",
        convolutional(14, 1, 1, "activation=linear"),
        "[yolo]\nmask=0,1\nanchors=8,8, 12,9, 20,21, 30,31\nclasses=2\nnum=4\n",
    ]
)
EVERY_MODULE = [
    [-1, 1, "Conv", [8, 6, 2, 2]],
    [-1, 1, "Conv", [16, [1, 3], 2]],
    [-1, 2, "C3", [16]],
    [-1, 2, "Bottleneck", [16]],
    [-1, 1, "Conv", [16, 3, 1, None, 2, 2, "nn.Mish()"]],
    [-1, 1, "nn.MaxPool2d", [3, 2, 1]],
    [-1, 1, "SPP", [16, [3, 5]]],
    [-1, 1, "nn.Dropout", [0.1]],
    [-1, 1, "SPPF", [16]],
    [-1, 1, "nn.Upsample", [None, 2, "nearest"]],
    [[-1, 3], 1, "Concat", [1]],
    [-1, 1, "Bottleneck", [16, False]],
    [-1, 1, "nn.Identity", []],
]


def network(rows, scales=(-1,), **keys):
    """Return a model of these rows, whose BatchNorm has seen IMAGES."""
    torch.manual_seed(0)
    head = [[list(scales), 1, "Detect", ["nc", "anchors"]]]
    model = Model({"nc": 2, "anchors": 2, "backbone": rows, "head": head} | keys).requires_grad_(False)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
    model(IMAGES)
    for conv in model.head.m:
        conv.bias.zero_()
    return model.eval()


@pytest.mark.parametrize(
    "build",
    [
        lambda: lively_model(),
        lambda: lively_model(names=("one",)),
        lambda: lively_model(cfg="yolov3-slim.yaml"),
        lambda: network(EVERY_MODULE, (8, 12, 3, 12), activation="nn.LeakyReLU(0.1)"),
    ],
    ids=["tiny", "one class", "slim", "every module"],
)
def test_our_models_give_the_same_boxes_here_and_in_opencv(tmp_path, build):
    model = deepcopy(build())
    model.names = ["no", "猫's: a b", "007"][: model.nc]
    model.head.anchors *= 0.5 + torch.rand(model.head.anchors.shape)  # as if refitted, and now in no order
    path = exported(model, tmp_path, "darknet")
    assert sorted(file.name for file in tmp_path.iterdir()) == ["net.cfg", "net.names", "net.pt", "net.weights"]
    assert_no_paths(path.with_suffix(".cfg"))

    backend = DetectMultiBackend(path)
    assert (list(backend.names.values()), backend.imgsz, backend.aspect) == (model.names, 96, 1.5)
    torch.testing.assert_close(backend(IMAGES)[0], model(IMAGES)[0], rtol=2e-3, atol=2e-3)
    assert_same_boxes(in_opencv4(path, IMAGE), model(IMAGE)[0], IMAGE)


def test_a_model_of_two_branches(tmp_path):
    first = read_weights(write_random(tmp_path, v4_tiny())).model.requires_grad_(False)
    second = deepcopy(first)
    second.yaml["stretch"] = False
    second.model[26].conv.weight.neg_()
    model = join_branches([Branch(first, ["0", "1"]), Branch(second, ["2"])], first.names)
    assert first.stretch and not model.stretch
    assert [branch.model.head.scale_x_y for branch in split_branches(model)] == [(1.2, 1.05)] * 2
    assert_same_boxes(in_opencv4(exported(model, tmp_path, "darknet"), IMAGE), model(IMAGE)[0], IMAGE)


def test_fused_weights(tmp_path):
    model = network(EVERY_MODULE)
    fused = DetectMultiBackend(deepcopy(model).fuse()).sources[0]
    assert fused.fused
    path = exported(fused.model, tmp_path, "darknet", {"fused": True})
    torch.testing.assert_close(DetectMultiBackend(path)(IMAGES)[0], model(IMAGES)[0], rtol=2e-3, atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("referee", [in_darknet, in_opencv4])
def test_a_model_trained_from_a_cfg_runs_in_the_original_darknet(quick, tmp_path, referee):
    source = write_random(tmp_path, CLASSIC, revision=0)
    del quick["cfg"], quick["imgsz"]
    train.run(**quick | {"weights": source, "epochs": 1})
    model = read_weights("best.pt").model.eval()
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):  # a nearly dead filter, for which each program's epsilon would show
            module.running_var[0] = 1e-7
            module.weight.data[0] *= 0.003
    (path,) = export.run(weights=saved(model, tmp_path, imgsz=96), include="darknet")
    assert "letter_box=1" in path.with_suffix(".cfg").read_text()
    assert_same_boxes(referee(path, IMAGE), model(IMAGE)[0], IMAGE)


@pytest.mark.parametrize(
    "cfg", [CLASSIC, v4_tiny(), v4_tiny(classes=1, new_coords=True)], ids=["classic", "v4", "new_coords"]
)
def test_reading_and_writing_back_changes_no_value_and_no_source_file(tmp_path, cfg):
    source = write_random(tmp_path, cfg)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for _ in range(2):
        assert export.run(weights=source, include="darknet") == [tmp_path / "net_export.weights"]
    assert (tmp_path / "net_export.weights").read_bytes() == before[source]
    assert read_weights(tmp_path / "net_export.weights").model.yaml == read_weights(source).model.yaml
    assert {file: file.read_bytes() for file in before} == before


@pytest.mark.parametrize("suffix", [".cfg", ".weights", ".names"])
def test_only_an_unchanged_export_is_replaced(tmp_path, suffix):
    model = network(EVERY_MODULE[:2])
    assert exported(model, tmp_path, "darknet").name == exported(model, tmp_path, "darknet").name == "net.weights"
    edited = tmp_path / f"net{suffix}"
    content = edited.read_bytes() + b"\n"
    edited.write_bytes(content)
    own = tmp_path / f"net_export{suffix}"
    own.write_text("mine")
    assert exported(model, tmp_path, "darknet").name == "net_export2.weights"
    assert (edited.read_bytes(), own.read_text()) == (content, "mine")


def test_an_export_does_not_take_the_names_from_its_source(tmp_path):
    source = write_random(tmp_path, v4_tiny())
    (tmp_path / "obj.names").write_text("a\nb\nc\n")
    (path,) = export.run(weights=source, include="darknet")
    path.with_suffix(".names").write_text("\n".join(NAMES), encoding="utf-8")
    assert read_weights(source).model.names == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[-1, 1, "Conv", [8, 3, 2, None, 1, 1, "nn.Hardswish()"]]], r"layer 1, Conv, .*nn\.Hardswish"),
        ([[-1, 1, "Conv", [8, 3, 2, None, 1, 1, "nn.LeakyReLU(0.2)"]]], r"nn\.LeakyReLU\(0\.2\)"),
        ([[-1, 1, "nn.Upsample", [None, 2, "bilinear"]]], "layer 1, Upsample, .*bilinear"),
        ([[-1, 1, "nn.MaxPool2d", [3, 2, 0, 1, False, True]]], "MaxPool2d, .*ceil_mode"),
        ([[-1, 1, "nn.ZeroPad2d", [1]], [-1, 1, "nn.MaxPool2d", [3, 1]]], "ZeroPad2d, .*padding"),
        ([[-2, 1, "Conv", [8, 3, 2]]], "only the first layer can read the image"),
    ],
)
def test_what_darknet_lacks_is_refused_by_name(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        exported(network([[-1, 1, "Conv", [8, 3, 4]], *rows]), tmp_path, "darknet")
    assert [file.name for file in tmp_path.iterdir()] == ["net.pt"]


def test_what_the_files_cannot_hold_is_refused(tmp_path):
    model = network(EVERY_MODULE[:2])
    with pytest.raises(InputError, match="cannot hold thresholds"):
        exported(model, tmp_path, "darknet", {"thresholds": [0.3, 0.4]}, conf_thres="auto")
    model.names = ["a", "b\nc"]
    with pytest.raises(InputError, match="one class per line"):
        exported(model, tmp_path, "darknet")
