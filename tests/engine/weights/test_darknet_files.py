"""Darknet's .cfg, .weights and .names files, against the network written out by hand."""

import random
import struct

import numpy as np
import pytest
import torch
from torch.nn import functional

from yolov3 import ComputeLoss, DetectMultiBackend, InputError, Model, export
from yolov3.engine.weights.checkpoint import save_checkpoint, to_checkpoint
from yolov3.engine.weights.locate import build_model, read_weights
from yolov3.models.darknet.translation import translate_cfg


def convolutional(filters, size, extra="batch_normalize=1\nactivation=leaky"):
    return f"[convolutional]\nfilters={filters}\nsize={size}\npad=1\n{extra}\n"


def yolo(mask):
    head = convolutional(14, 1, "activation=linear")
    return f"{head}[yolo]\nmask = {mask}\nanchors = 4,5, 6,7,  20,21, 30,31\nclasses=2\nnum=4\njitter=.3\n"


CFG = "".join(
    [
        "[net]\n# a comment\nwidth=96\nheight=64\nchannels=3\n",
        convolutional(6, 3, "stride=2\nbatch_normalize=1\nactivation=leaky"),  # 0
        convolutional(10, 3, "groups=2\nactivation=mish"),
        "[shortcut]\nfrom=-2\nactivation=leaky\n",  # 2
        "[maxpool]\nsize=2\nstride=2\n",
        "[maxpool]\nsize=2\nstride=1\n",  # 4
        "[maxpool]\nsize=5\nstride=1\n",
        "[route]\nlayers=-1,-2\n",  # 6
        "[dropout]\nprobability=.2\n",
        yolo("2,3"),  # 8, 9
        "[route]\nlayers = -4\n",
        convolutional(5, 1),  # 11
        "[upsample]\nstride=2\n",
        "[route]\nlayers = -1, 0\n",  # 13
        yolo("0,1"),
    ]
)
# outputs, inputs a group, size, normalised
CONVOLUTIONS = [(6, 3, 3, True), (10, 3, 3, False), (14, 20, 1, False), (5, 20, 1, True), (14, 11, 1, False)]


def random_layers():
    generator = torch.Generator().manual_seed(0)
    layers = []
    for outputs, inputs, size, normalised in CONVOLUTIONS:
        layer = {"bias": torch.randn(outputs, generator=generator) / 2 - 0.3}
        if normalised:
            scale, mean, variance = torch.rand(3, outputs, generator=generator)
            layer |= {"scale": scale / 20, "mean": mean, "variance": variance / 500 + 0.001}
        layers.append(layer | {"weight": torch.randn(outputs, inputs, size, size, generator=generator) / 5})
    return layers


LAYERS = random_layers()


def weights_bytes(layers=LAYERS, old_header=False):
    header = struct.pack("<4i", 0, 1, 0, 64) if old_header else struct.pack("<3iq", 0, 2, 0, 64)
    return header + b"".join(value.numpy().tobytes() for layer in layers for value in layer.values())


def by_hand(images, eps=1e-5, pool_edge=-np.inf):
    def convolve(x, index, **options):
        layer = {key: value if key == "weight" else value[:, None, None] for key, value in LAYERS[index].items()}
        x = functional.conv2d(x, layer["weight"], padding=layer["weight"].shape[-1] // 2, **options)
        if "mean" in layer:
            x = (x - layer["mean"]) / (layer["variance"] + eps).sqrt() * layer["scale"]
        return x + layer["bias"]

    def leaky(x):
        return torch.where(x > 0, x, 0.1 * x)

    def pool(x, size, stride, edge=-np.inf):
        padding = [(size - 1) // 2, size // 2] * 2
        return functional.pad(x, padding, value=edge).unfold(2, size, stride).unfold(3, size, stride).amax((4, 5))

    def decode(x, anchors, stride):
        return [
            [
                (t[0].sigmoid() + i) * stride,
                (t[1].sigmoid() + j) * stride,
                t[2].exp() * w,
                t[3].exp() * h,
                *t[4:].sigmoid(),
            ]
            for (w, h), logits in zip(anchors, x[0].split(7), strict=True)
            for j, row in enumerate(logits.permute(1, 2, 0))
            for i, t in enumerate(row)
        ]

    first = leaky(convolve(images, 0, stride=2))
    summed = functional.mish(convolve(first, 1, groups=2))
    summed[:, :6] += first
    pooled = pool(pool(leaky(summed), 2, 2), 2, 1, pool_edge)
    joined = torch.cat([pool(pooled, 5, 1), pooled], 1)
    upsampled = leaky(convolve(joined, 3)).repeat_interleave(2, 2).repeat_interleave(2, 3)
    fine = decode(convolve(torch.cat([upsampled, first], 1), 4), [(4, 5), (6, 7)], 2)
    return torch.tensor([fine + decode(convolve(joined, 2), [(20, 21), (30, 31)], 4)])


IMAGES = torch.rand(1, 3, 12, 20, generator=torch.Generator().manual_seed(1))


def assert_right(decoded):
    torch.testing.assert_close(decoded, by_hand(IMAGES), rtol=1e-3, atol=1e-3)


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


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("classes=2", "classes=3", r"line \d+.*need filters=16"),
        ("[upsample]", "[reorg]", r"in \[reorg\]: this layer is not supported"),
        ("num=4", "scale_x_y=0", "scale_x_y takes one number above 0"),
        ("num=4", "new_coords=1", "with new_coords=1, it needs .*activation=logistic"),
        ("num=4", "nms_kind=cornersnms", "nms_kind is default, greedynms or diounms"),
        ("layers = -4", "layers = -4\ngroups=3", "divisible by groups"),
        ("layers = -4", "layers = -4\ngroups=2\ngroup_id=2", "group_id takes one number from 0 to 1"),
        ("groups=2", "xnor=1", "xnor is not supported"),
        ("groups=2", "share_index=0", "share_index is not supported"),
        ("from=-2", "from=-2\nalpha=0", "alpha=0 is not supported"),
        ("groups=2", "stopbackward=1", "training does not follow stopbackward.*--freeze 2"),
        ("probability=.2", "dropblock=1", "dropblock=1 is not supported"),
        ("groups=2", "groups=4", "layer 1.*divisible"),
        ("mask = 2,3", "mask = 2,4", "mask picks among the 4"),
        ("layers = -4", "layers = -2", "cannot be read"),
        ("layers = -4", "layers = 40", "does not come before"),
        ("layers = -1, 0", "layers = -1, 3", "one stride"),
        ("filters=6", "filters=six", "line 7.*filters takes numbers"),
        ("filters=6", "filters=6\nfilters=8", "given twice"),
        ("activation=mish", "activation=stair", "activation is one of"),
        ("size=3\npad=1", "size=3", "pad=1"),
        ("[net]", "nc: 80", "line 1: expected the"),
    ],
)
def test_a_bad_cfg_names_its_fault(tmp_path, old, new, message):
    (tmp_path / "bad.cfg").write_text(CFG.replace(old, new))
    with pytest.raises(InputError, match=rf"bad\.cfg: .*{message}"):
        build_model(str(tmp_path / "bad.cfg"))


def test_any_edit_gives_a_working_network_or_a_message():
    chooser, built = random.Random(0), 0
    values = ["", "0", "-1", "1", "2", "3", "-9", "1e99", "nan", "1,2", "x", "99999999", "0.5"]
    for _ in range(400):
        lines = CFG.splitlines()
        index = chooser.randrange(len(lines))
        changed = f"{lines[index].partition('=')[0]}={chooser.choice(values)}"
        lines[index] = chooser.choice(["", changed, changed, chooser.choice(lines)])
        try:
            model = Model(translate_cfg("\n".join(lines))[0]).eval()
        except ValueError:
            continue
        side = 2 * int(model.stride.max())
        _, raw = model(torch.zeros(1, model.yaml["ch"], side, side))
        assert [tuple(scale.shape[2:4]) for scale in raw] == model.grid_shapes(side, side)
        built += 1
    assert 50 < built < 350


@pytest.mark.parametrize(("name", "parameters"), [("yolov3", 61_949_149), ("yolov3-spp", 62_998_749)])
def test_darknets_own_definitions(real_data, name, parameters):
    with torch.device("meta"):
        model = build_model(str(real_data / "weights" / f"{name}.cfg"))
    assert sum(parameter.numel() for parameter in model.parameters()) == parameters
    assert model.stride.tolist() == [8, 16, 32]
