"""Building a Model from YAML."""

import random
import traceback
from copy import deepcopy
from pathlib import Path

import pytest
import torch
import yaml
from torch import nn

from yolov3 import Model
from yolov3.models.spec import read_spec


def empty(cfg, **options):
    with torch.device("meta"):
        return Model(cfg, **options)


def slim_tiny(**changes):
    return read_spec("yolov3-tiny.yaml") | {"width_multiple": 0.125, "nc": 3} | changes


@pytest.mark.parametrize(
    ("cfg", "parameters", "strides"),
    [
        ("yolov3.yaml", 61_949_149, [8, 16, 32]),
        ("models/yolov3-spp.yaml", 62_998_749, [8, 16, 32]),
        ("yolov3-tiny.yaml", 8_852_366, [16, 32]),
        ("yolov3-slim.yaml", 3_968_245, [8, 16, 32]),
    ],
)
def test_bundled_models_have_the_published_size(cfg, parameters, strides):
    model = empty(cfg)
    assert sum(parameter.numel() for parameter in model.parameters()) == parameters
    assert model.stride.tolist() == strides


def test_state_dict_keys_are_those_of_ultralytics_yolov3():
    state = empty("yolov3.yaml").state_dict()
    shapes = {
        "model.0.conv.weight": (32, 3, 3, 3),
        "model.0.bn.running_var": (32,),
        "model.2.cv1.conv.weight": (32, 64, 1, 1),
        "model.6.7.cv2.conv.weight": (256, 128, 3, 3),
        "model.27.1.cv1.bn.bias": (128,),
        "model.28.m.0.weight": (255, 256, 1, 1),
        "model.28.m.2.bias": (255,),
        "model.28.anchors": (3, 3, 2),
    }
    assert {key: tuple(state[key].shape) for key in shapes} == shapes
    assert len(state) == 72 * 6 + 3 * 2 + 1
    assert (state["model.28.anchors"][2] * 32).tolist() == [[116, 90], [156, 198], [373, 326]]


def test_outputs_in_training_and_evaluation():
    model, images = Model(slim_tiny(), ch=1, nc=4, anchors=2), torch.rand(2, 1, 64, 96)
    assert [tuple(scale.shape) for scale in model(images)] == [(2, 2, 4, 6, 9), (2, 2, 2, 3, 9)]
    assert model.grid_shapes(64, 96) == [(4, 6), (2, 3)]
    assert model.eval()(images)[0].shape == (2, 2 * 30, 9)


def test_sides_are_multiples_of_the_deepest_layers_stride_though_the_head_skips_it():
    spec = slim_tiny(anchors=3)
    spec["head"][-1][0] = [19]
    model = empty(spec)
    assert (model.stride.tolist(), model.max_stride) == ([16], 32)


def test_a_model_rebuilds_from_its_own_yaml():
    model = Model(slim_tiny(activation="nn.LeakyReLU(0.2)"), nc=7).eval()
    rebuilt = Model(yaml.safe_load(yaml.safe_dump(model.yaml))).eval()
    rebuilt.load_state_dict(model.state_dict())
    images = torch.rand(1, 3, 32, 32)
    assert torch.equal(rebuilt(images)[0], model(images)[0])
    assert {m.negative_slope for m in rebuilt.modules() if isinstance(m, nn.LeakyReLU)} == {0.2}


def test_zero_padding_as_early_files_spell_it():
    spec = slim_tiny()
    spec["backbone"][11][3] = [0, 1, 0, 1]
    assert Model(spec).model[11].padding == (0, 1, 0, 1)


def test_fusing_keeps_the_outputs_and_spares_a_state_dict_taken_before():
    model, images = Model(slim_tiny()), torch.rand(2, 3, 64, 64)
    model(images)  # moves BatchNorm's statistics
    expected, state = model.eval()(images)[0], model.state_dict()
    before = deepcopy(state)
    torch.testing.assert_close(model.fuse().fuse()(images)[0], expected)
    assert not any(isinstance(module, nn.BatchNorm2d) for module in model.modules())
    torch.testing.assert_close(state, before, rtol=0, atol=0)


def test_augment_appends_the_boxes_of_smaller_views():
    model, images = Model(slim_tiny()).eval(), torch.rand(1, 3, 192, 192)
    plain, (pooled, raw) = model(images)[0], model(images, augment=True)
    assert raw is None
    assert pooled.shape[1] == 15 * (6**2 + 5**2 + 4**2)
    assert torch.equal(pooled[:, : plain.shape[1]], plain)
    with pytest.raises(ValueError, match="eval"):
        model.train()(images, augment=True)


def with_row(row):
    spec = slim_tiny()
    spec["backbone"][2] = row
    return spec


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (with_row([-1, 1, "os.system", ["true"]]), "layer 2.*unknown module"),
        (with_row([5, 1, "Conv", [8]]), "layer 2.*does not come before"),
        (with_row([-1, 1, "Conv"]), "layer 2.*a row is"),
        (with_row([-1, 1, "Conv", [10**9]]), "layer 2.*channels"),
        (with_row([-1, 1, "Conv", [131072, 99]]), "parameters, past the limit"),
        (with_row([-1, 10**9, "Conv", [8]]), "layer 2.*repeats"),
        (with_row([[0, 1], 1, "Concat", [1]]), "layer 2.*one stride"),
        (slim_tiny(activation="__import__('os').getcwd()"), "activation"),
        (slim_tiny(activation="nn.LeakyReLU('x')"), "arguments that nn.LeakyReLU does not take"),
        (slim_tiny(anchors=1_000_000), "anchors, as a count per scale, must be a number from 1 to 64, not 1000000"),
        (slim_tiny(anchors=[[1, 2], [3, "x"]]), "each side in anchors must be a number"),
        (slim_tiny(width_multiple="half"), "width_multiple must be a number"),
        (with_row([-1, 1, "nn.Upsample", [None, 100_000, "nearest"]]), "scale_factor must be a number from"),
        (with_row([-1, 9, "nn.Upsample", [None, 2, "nearest"]]), "8 times as wide as the image"),
        (with_row([-1, 1, "nn.Upsample", [100_000, None]]), "size must be None"),
        (with_row([-1, 1, "nn.ZeroPad2d", [100_000]]), "padding must be a whole number from"),
        (with_row([-1, 1, "Conv", [8, 3, 1, 0]]), "one stride and size.*-1 rows|do not line up"),
        (with_row([-1, 1, "Conv", []]), r"the args of Conv are \[width, kernel.*takes 1 to 7, not 0"),
        (with_row([-1, 1, "SPP", [8, [4]]]), "window must be odd"),
        (slim_tiny(nc=0), "nc must be"),
        (slim_tiny(anchors=[[1, 2, 3, 4]]), "anchors must be 2"),
        (slim_tiny(head=[]), "must be Detect"),
        (slim_tiny(widht_multiple=2), "unknown key 'widht_multiple'"),
        ({"nc": 3}, "lacks the key anchors"),
    ],
)
def test_a_bad_model_names_its_fault(spec, message):
    with pytest.raises(ValueError, match=message):
        Model(spec)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nc: [3", "not valid YAML at line 1"),
        ("nc: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("- 1", "is a mapping"),
        ("backbone: []\nnc: 3\nbackbone: []", "line 3: 'backbone' is given twice"),
        ("{nc: 3, anchors: 3, backbone: [], head: [[-1, 1, Detect, [nc, [[8, 8]]]]]}", "has its own anchors"),
        ("nc: &loop [*loop]", "more than"),
    ],
)
def test_a_bad_file_names_its_fault(tmp_path, text, message):
    (tmp_path / "model.yaml").write_text(text)
    with pytest.raises(ValueError, match=message):
        Model(tmp_path / "model.yaml")


def test_numbers_may_be_written_with_an_exponent(tmp_path):
    text = yaml.safe_dump(slim_tiny(nc="3e0", width_multiple="125e-3", anchors=[["1e1", 14], [81, "82e0"]]))
    (tmp_path / "model.yaml").write_text(text.replace("'", ""))
    model = empty(tmp_path / "model.yaml")
    assert (model.nc, model.model[10].conv.out_channels) == (3, 64)
    assert model.yaml["anchors"] == [[10, 14], [81, 82]]


def test_anchors_may_be_an_array_of_pairs():
    anchors = torch.tensor([[[8.0, 16.0]], [[64.0, 32.0]]])
    model = empty(slim_tiny(), anchors=anchors)
    assert model.head.anchors.tolist() == [[[0.5, 1]], [[2, 1]]]
    assert model.yaml["anchors"] == anchors.tolist()


@pytest.mark.parametrize(
    ("args", "kernel", "padding", "dilation", "activation"),
    [
        ([8, [1, 1]], (1, 1), (0, 0), (1, 1), nn.ReLU),
        ([8, [1, 5], [1, 1], "None"], (1, 5), (0, 2), (1, 1), nn.ReLU),
        ([8, 3, 1, None, 1, 2], (3, 3), (2, 2), (2, 2), nn.ReLU),
        ([8, 3, 1, None, 1, False], (3, 3), (1, 1), (1, 1), nn.Identity),
        ([8, 3, 1, None, 1, 1, "nn.Mish()"], (3, 3), (1, 1), (1, 1), nn.Mish),
    ],
)
def test_the_forms_of_a_convolutions_args(args, kernel, padding, dilation, activation):
    block = empty(with_row([-1, 1, "Conv", args]) | {"activation": "nn.ReLU()"}).model[2]
    assert (block.conv.kernel_size, block.conv.padding, block.conv.dilation) == (kernel, padding, dilation)
    assert type(block.act) is activation


def test_a_model_that_may_not_flip_is_shown_no_mirrored_view():
    model, seen = Model(slim_tiny(flip=False)).eval(), []
    model.model[0].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    model(torch.linspace(0, 1, 192).expand(1, 3, 192, 192), augment=True)
    assert len(seen) == 3 and all(view[0, 0, 0, 0] < 0.1 for view in seen)


def test_a_model_builds_exactly_when_its_maps_line_up():
    """The builder's arithmetic of sizes against torch's."""
    chooser, built = random.Random(0), 0
    for _ in range(150):
        kernel, stride, dilation = chooser.randint(1, 5), chooser.randint(1, 3), chooser.randint(1, 2)
        padding, ceil_mode = chooser.randint(0, kernel // 2), chooser.random() < 0.5
        args = [kernel, stride, padding, dilation, False, ceil_mode]
        lines_up = nn.MaxPool2d(*args)(torch.zeros(1, 1, 24, 24)).shape[-1] == 24 // stride
        spec = {"nc": 1, "anchors": 1, "backbone": [[-1, 1, "nn.MaxPool2d", args]], "head": [[[0], 1, "Detect", []]]}
        if lines_up:
            built += 1
            assert empty(spec).stride.tolist() == [stride]
        else:
            with pytest.raises(ValueError, match="do not line up"):
                empty(spec)
    assert 30 < built < 120


def test_any_value_in_any_place_runs_or_gets_a_message_of_ours():
    chooser = random.Random(0)
    values = [None, -1, 0, 2, 1.5, float("inf"), float("nan"), 10**30, "x", "Conv", [], [[]], [0], [3, 3], {}, True]
    refused = 0
    for _ in range(200):
        spec = slim_tiny(width_multiple=1 / 64)
        row = chooser.choice(spec["backbone"] + spec["head"])
        holder = chooser.choice([spec, row, row[3]])
        holder[chooser.choice(list(holder) if holder is spec else range(len(holder)))] = chooser.choice(values)
        try:
            model = empty(spec)
        except ValueError as error:
            origin = traceback.extract_tb((error.__cause__ or error).__traceback__)[-1]
            assert origin.line.startswith("raise ValueError(") and "torch" not in Path(origin.filename).parts
            refused += 1
            continue
        if sum(parameter.numel() for parameter in model.parameters()) < 100_000:
            side = 2 * model.max_stride
            raw = Model(spec)(torch.zeros(2, 3, side, side))
            assert [tuple(scale.shape[2:4]) for scale in raw] == model.grid_shapes(side, side)
    assert 100 < refused < 200
