"""DetectMultiBackend on PyTorch weights and ensembles."""

import subprocess
import sys
from copy import deepcopy

import pytest
import torch
from exports import IMAGES, PICTURES, ROOT, assert_candidates, exported, lively_model, saved
from torch import nn

from yolov3 import DetectMultiBackend, InputError, load
from yolov3.engine.weights.checkpoint import Weights
from yolov3.engine.weights.locate import locate_sources


@pytest.fixture(scope="module")
def model():
    return lively_model()


@pytest.mark.parametrize("augment", [False, True])
@pytest.mark.parametrize("fuse", [False, True])
def test_both_routes_give_the_models_boxes(model, augment, fuse):
    backend, expected = DetectMultiBackend(Weights(model), "cpu", fuse=fuse), model(IMAGES, augment=augment)[0]
    torch.testing.assert_close(backend(IMAGES, augment=augment)[0], expected, rtol=1e-3, atol=1e-3)
    assert_candidates(backend.candidates(PICTURES, 0.6, augment), expected, 0.6)
    assert (backend.pt, backend.fp16, backend.stride, backend.input_size) == (True, False, 32, None)
    assert isinstance(model.model[0].bn, nn.BatchNorm2d)


def test_bf16_gives_fp32_boxes_close_to_the_models(model):
    decoded = DetectMultiBackend(Weights(model), amp="bf16")(IMAGES)[0]
    assert decoded.dtype == torch.float32
    assert 0 < (decoded - model(IMAGES)[0])[..., 4:].abs().mean() < 0.02


def test_an_ensemble_pools_boxes_of_the_same_classes(model, tmp_path):
    other = lively_model(1)
    backend = DetectMultiBackend([Weights(model), exported(other, tmp_path, "torchscript")])
    assert_candidates(backend.candidates(PICTURES, 0.6), torch.cat([model(IMAGES)[0], other(IMAGES)[0]], 1), 0.6)


def test_an_ensemble_has_the_classes_of_all_its_members():
    first = lively_model(names=("person", "motorcycle", "cat"))
    second = lively_model(1, names=("forklift", "Person", "motorbike"))
    third = lively_model(2, names=("raccoon",))
    weights = [Weights(first, thresholds=[0.3, 0.6, 0.2]), Weights(second, thresholds=[0.7, 0.5, 0.4]), Weights(third)]
    backend = DetectMultiBackend(weights)
    assert list(backend.names.values()) == ["person", "motorcycle", "cat", "forklift", "raccoon"]
    assert backend.thresholds == [0.5, 0.6, 0.2, 0.7, 0.25]

    a, b, c = (model(IMAGES)[0] for model in (first, second, third))
    zero = torch.zeros_like(a[..., :1])
    expected = [
        torch.cat([a, zero, zero], 2),
        torch.cat([b[..., :5], b[..., 6:], zero, b[..., 5:6], zero], 2),
        torch.cat([c[..., :5], zero, zero, zero, zero, zero + 1], 2),  # one class: the objectness is the confidence
    ]
    torch.testing.assert_close(backend(IMAGES)[0], torch.cat(expected, 1), rtol=1e-3, atol=1e-3)
    assert_candidates(backend.candidates(PICTURES, 0.6), torch.cat(expected, 1), 0.6)

    backend.names[0] = "human"
    passed_on = [source.model.names for source in locate_sources(backend)]
    assert passed_on == [["human", "motorcycle", "cat"], ["forklift", "human", "motorcycle"], ["raccoon"]]


def test_numbered_classes_in_an_ensemble_follow_the_order_of_named_ones():
    numbered, named = (Weights(lively_model(names=names)) for names in (("0", "1", "2"), ("a", "b", "c")))
    backend = DetectMultiBackend([numbered, named])
    assert (backend.names, backend.thresholds) == ({0: "a", 1: "b", 2: "c"}, None)


@pytest.mark.parametrize("augment", [False, True])
def test_nan_outputs_are_reported_and_not_dropped(model, augment):
    backend = DetectMultiBackend(Weights(model))
    backend.model.head.m[0].bias[0] = float("nan")
    with pytest.raises(InputError, match="gave NaN"):
        backend.candidates(PICTURES, 0.25, augment)


def test_feature_maps_are_each_layers_output(model):
    maps = DetectMultiBackend(Weights(model)).feature_maps(PICTURES)
    assert len(maps) == 20
    torch.testing.assert_close(maps["stage1_MaxPool2d"], model.model[:2](IMAGES)[0], rtol=1e-3, atol=1e-4)


def test_misuse_is_named(model):
    for options, message in [({"dnn": True}, "dnn"), ({"cfg": "a.cfg"}, "Darknet"), ({"amp": "int4"}, "--amp")]:
        with pytest.raises(InputError, match=message):
            DetectMultiBackend(Weights(model), **options)
    for images, message in [(IMAGES[0], "3 dimensions"), (IMAGES[..., :70], "of 32"), (IMAGES[:, :1], "3 channels")]:
        with pytest.raises(InputError, match=message):
            DetectMultiBackend(Weights(model))(images)


def test_arguments_of_other_types(model, tmp_path):
    for weights in (None, [None], IMAGES.numpy()):
        for opener in (load, DetectMultiBackend):
            with pytest.raises(InputError, match="a file's path"):
                opener(weights)
    backend = DetectMultiBackend(Weights(model))
    for call in (backend, lambda images: backend.candidates(images, 0.5)):
        with pytest.raises(InputError, match="not ndarray"):
            call(IMAGES.numpy())
    predictor = load(Weights(model), "cpu", amp="off")
    predictor.classes = {0, 1}
    assert set(predictor(PICTURES[0]).xyxy[0][:, 5].tolist()) == {0, 1}


def test_a_file_of_zeros_is_not_called_darknet_weights(tmp_path):
    (tmp_path / "net.pt").write_bytes(bytes(9000))
    with pytest.raises(InputError, match="filled with zeros"):
        load(tmp_path / "net.pt")


def test_help_and_inference_import_nothing_slow(model, tmp_path):
    code = (
        "import sys; from yolov3 import export; assert 'torch' not in sys.modules;"
        "import torch; from yolov3 import DetectMultiBackend;"
        "DetectMultiBackend(sys.argv[1]).candidates(torch.zeros(1, 32, 32, 3, dtype=torch.uint8), 0.1, True);"
        "assert not {'torchvision', 'torch._dynamo', 'ultralytics'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, saved(model, tmp_path)], cwd=ROOT).returncode == 0


def test_a_model_with_mirrored_classes_is_never_shown_a_mirrored_image(model, tmp_path):
    unflipped = deepcopy(model)
    unflipped.yaml["flip"] = False
    expected, _ = unflipped(IMAGES, augment=True)
    assert not torch.allclose(expected, model(IMAGES, augment=True)[0])
    for weights in (Weights(unflipped), exported(unflipped, tmp_path, "torchscript", dynamic=True)):
        assert_candidates(DetectMultiBackend(weights).candidates(PICTURES, 0.6, augment=True), expected, 0.6)
