"""DetectMultiBackend, and the exports that it runs. The reference is always the plain, unfused Model."""

import ast
import logging
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from torch import nn
from torchvision.ops import batched_nms, box_convert

from yolov3 import DetectMultiBackend, InputError, Model, export, load
from yolov3.engine.exporting import exporter
from yolov3.engine.exporting.verify import pattern_images
from yolov3.engine.options.export import ExportOptions
from yolov3.engine.weights.checkpoint import Weights, save_checkpoint, to_checkpoint
from yolov3.models.spec import read_spec
from yolov3.utils.nms import Suppression
from yolov3.utils.optional import require

ROOT = Path(__file__).parents[3]
NAMES = ["no", "猫's: a\tb", "007"]
PICTURES = pattern_images(5, (96, 64))
IMAGES = PICTURES.permute(0, 3, 1, 2) / 255


def lively_model(seed=0, names=NAMES):
    """An untrained network whose outputs vary with its input, and are confident here and there."""
    torch.manual_seed(seed)
    model = Model(read_spec("yolov3-tiny.yaml") | {"width_multiple": 0.25}, nc=len(names)).requires_grad_(False)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
    model(IMAGES)
    for conv in model.head.m:
        conv.weight *= 2
        conv.bias.zero_()
    model.names = names
    return model.eval()


@pytest.fixture(scope="module")
def model():
    return lively_model()


def saved(model, folder, **known):
    save_checkpoint(to_checkpoint(Weights(model, **known)), folder / "net.pt")
    return folder / "net.pt"


def exported(model, folder, include, known=None, **options):
    if include != "torchscript":
        needs(include)
    (path,) = export.run(weights=saved(model, folder, **known or {}), include=include, imgsz=[64, 96], **options)
    return path


def needs(*packages):
    """Skip like importorskip, whose plain import would start the packages' telemetry."""
    for package in packages:
        try:
            require(package, "this test")
        except InputError as error:
            pytest.skip(str(error))


def assert_candidates(found, decoded, floor, tolerance=1e-3):
    indices, rows = found
    assert 0 < len(rows) == (decoded[..., 4] > floor).sum() < decoded[..., 4].numel()
    for index, expected in enumerate(decoded):
        distances = torch.cdist(rows[indices == index], expected[expected[:, 4] > floor], p=float("inf"))
        assert max(distances.amin(0).max(), distances.amin(1).max()) < tolerance * 10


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
    for names in (NAMES[:2], NAMES[::-1], ["a", "b", "c"]):
        with pytest.raises(InputError, match="ensemble shares its classes"):
            DetectMultiBackend([Weights(model), Weights(lively_model(names=names))])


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


@pytest.mark.parametrize("include", ["torchscript", "onnx", "openvino"])
def test_a_static_export_carries_its_settings_and_takes_any_batch(model, tmp_path, include):
    known = {"multi_label": True, "thresholds": [0.1, 0.2, 0.3], "run": {"seed": 3}}
    path = exported(model, tmp_path, include, known, batch_size=2)
    assert sorted(tmp_path.iterdir()) == sorted([path, tmp_path / "net.pt"])
    backend = DetectMultiBackend(path)
    assert {key: getattr(backend, key) for key in known} == known
    assert (list(backend.names.values()), backend.stride, backend.input_size, backend.pt) == (
        NAMES,
        32,
        (96, 64),
        False,
    )
    assert_candidates(backend.candidates(PICTURES, 0.6), model(IMAGES)[0], 0.6)
    assert len(backend.candidates(PICTURES, 0.0, augment=True)[1]) == 3 * 5 * 90
    with pytest.raises(InputError, match="--dynamic"):
        backend(IMAGES[..., :64])
    with pytest.raises(InputError, match="--visualize"):
        backend.feature_maps(PICTURES)
    with pytest.raises(InputError, match="can only be run"):
        export.run(weights=path)
    victim = next(path.glob("*.bin")) if path.is_dir() else path
    victim.write_bytes(victim.read_bytes()[:1000])
    with pytest.raises(InputError, match="truncated"):
        DetectMultiBackend(path)


@pytest.mark.parametrize("include", ["torchscript", "onnx", "openvino"])
def test_a_dynamic_export_takes_any_size(tmp_path, include):
    model, images = lively_model(names=["one"]), torch.rand(3, 3, 160, 32)
    backend = DetectMultiBackend(exported(model, tmp_path, include, dynamic=True))
    torch.testing.assert_close(backend(images), model(images)[0], rtol=2e-3, atol=2e-3)
    assert (backend.input_size, backend.imgsz) == (None, 96)


def test_onnx_has_the_usual_interface_and_runs_in_opencv(model, tmp_path):
    needs("onnxslim")
    path, onnx = exported(model, tmp_path, "onnx", opset=12, simplify=True), require("onnx", "")
    graph = onnx.load(path)
    onnx.checker.check_model(graph, full_check=True)
    ports = [*graph.graph.input, *graph.graph.output]
    shapes = {port.name: [side.dim_value for side in port.type.tensor_type.shape.dim] for port in ports}
    assert shapes == {"images": [1, 3, 64, 96], "output0": [1, 90, 8]}
    stored = {entry.key: entry.value for entry in graph.metadata_props}
    assert (stored["stride"], ast.literal_eval(stored["names"])) == ("32", dict(enumerate(NAMES)))
    network = cv2.dnn.readNetFromONNX(str(path))
    network.setInput(IMAGES[:1].contiguous().numpy())
    np.testing.assert_allclose(network.forward(), model(IMAGES[:1])[0], rtol=1e-3, atol=1e-3)
    with pytest.raises(InputError, match="runs in fp32"):
        DetectMultiBackend(path, fp16=True)

    del graph.metadata_props[:]
    onnx.save(graph, path)
    assert DetectMultiBackend(path).names == {0: "0", 1: "1", 2: "2"}


@pytest.mark.parametrize("include", ["onnx", "openvino"])
def test_half_halves_the_file(model, tmp_path, include):
    path = exported(model, tmp_path, include, half=True)
    stored = next(path.glob("*.bin")) if path.is_dir() else path
    assert stored.stat().st_size < 0.55 * (tmp_path / "net.pt").stat().st_size
    torch.testing.assert_close(DetectMultiBackend(path)(IMAGES), model(IMAGES)[0], rtol=0.05, atol=0.3)


@pytest.mark.parametrize(
    ("include", "multi_label", "options"),
    [("onnx", False, {"dynamic": True}), ("onnx", True, {"opset": 12}), ("openvino", False, {"batch_size": 2})],
)
def test_nms_in_the_file_equals_torchvisions(model, tmp_path, include, multi_label, options):
    known = {"multi_label": multi_label}
    backend = DetectMultiBackend(exported(model, tmp_path, include, known, nms=True, conf=0.4, max_det=30, **options))
    again = Suppression(0.4, 0.45, labels="each")(*backend.candidates(PICTURES, 0.4), len(PICTURES))
    for rows, detections, decoded in zip(backend(IMAGES), again, model(IMAGES)[0], strict=True):
        scores = decoded[:, 4:5] * decoded[:, 5:]
        box, label = ((scores > 0.4) & (multi_label | (scores == scores.amax(1, keepdim=True)))).nonzero().T
        expected = torch.column_stack([box_convert(decoded[box, :4], "cxcywh", "xyxy"), scores[box, label], label])
        expected = expected[batched_nms(expected[:, :4], expected[:, 4], label, 0.45)[:30]]
        assert len(expected) > 2
        torch.testing.assert_close(rows[: len(expected)], expected, rtol=1e-3, atol=0.01)
        assert not rows[len(expected) :].any()
        np.testing.assert_allclose(detections.rows, expected, rtol=1e-3, atol=0.01)


def test_nms_with_nothing_to_report(model, tmp_path):
    backend = DetectMultiBackend(exported(model, tmp_path, "onnx", nms=True, conf=1))
    assert not backend(IMAGES).any()
    assert backend.candidates(PICTURES, 0.25)[1].shape == (0, 8)


def test_settings_without_effect_draw_one_warning(model, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("yolov3"), "handlers", [caplog.handler])
    monkeypatch.setattr(logging.getLogger("yolov3"), "propagate", False)
    predictor = load(exported(model, tmp_path, "onnx", nms=True), "cpu", iou=0.3)
    assert "no effect" not in caplog.text
    predictor.iou = 0.7
    for picture in PICTURES[:2]:
        predictor(picture)
    assert caplog.text.count("0.7 has no effect") == 1
    load(tmp_path / "net.pt", "cpu", data="other.yaml")
    assert "data=other.yaml is ignored" in caplog.text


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


def test_calibration_images_need_no_labels(model, tmp_path):
    (tmp_path / "photos").mkdir()
    cv2.imwrite(str(tmp_path / "photos/a.png"), PICTURES[0].numpy())
    options = ExportOptions(
        weights=str(saved(model, tmp_path)), include=["openvino"], data=str(tmp_path / "photos"), int8=True
    )
    assert exporter.Exporter(options).image_paths == [str(tmp_path / "photos/a.png")]


def test_int8_is_close_and_nothing_reports_home(model, tmp_path):
    needs("onnx", "openvino", "nncf")
    for folder in ("images", "labels", "home"):
        (tmp_path / folder).mkdir()
    for index, picture in enumerate(PICTURES.numpy()):
        cv2.imwrite(str(tmp_path / "images" / f"{index}.png"), picture[..., ::-1])
        (tmp_path / "labels" / f"{index}.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    (tmp_path / "data.yaml").write_text("train: images\nnames: [a]\n")
    code = (
        "import sys; from yolov3 import export; export.main(sys.argv[1:]);"
        "assert not [name for name in sys.modules if 'openvino_telemetry' in name]"
    )
    flags = ["--weights", saved(model, tmp_path), "--data", tmp_path / "data.yaml", "--img", "64", "96", "--int8"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(tmp_path / "home"))
        subprocess.run([sys.executable, "-c", code, *flags, "--include", "onnx", "openvino"], cwd=ROOT, check=True)
    assert not [path for path in (tmp_path / "home").rglob("*") if path.is_file()]
    path = tmp_path / "net_int8_openvino_model"
    assert (path / "net.bin").stat().st_size < 0.3 * (tmp_path / "net.pt").stat().st_size
    assert 0 < (DetectMultiBackend(path)(IMAGES) - model(IMAGES)[0])[..., 4:].abs().mean() < 0.05


def test_a_wrong_export_is_not_saved(model, tmp_path, monkeypatch):
    path = exported(model, tmp_path, "torchscript")
    before, write = path.read_bytes(), exporter.write_torchscript
    monkeypatch.setattr(exporter, "write_torchscript", lambda _, *rest: write(lively_model(1), *rest))
    with pytest.raises(InputError, match="was not saved"):
        exported(model, tmp_path, "torchscript")
    assert path.read_bytes() == before
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--int8 --include onnx", "add --include openvino"),
        ("--nms", "not torchscript"),
        ("--half", "--device"),
        ("--include onnx --conf 0.1", "no effect without --nms"),
        ("--opset 12", "no effect without --include onnx"),
        ("--include engine", "any of torchscript, onnx, openvino"),
        ("--include onnx", "pip install onnx"),
    ],
)
def test_a_flag_that_cannot_act_is_refused(model, tmp_path, capsys, monkeypatch, flags, message):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(SystemExit, match="2"):
        export.main(["--weights", str(saved(model, tmp_path)), *flags.split()])
    assert message in capsys.readouterr().err


def test_help_and_inference_import_nothing_slow(model, tmp_path):
    code = (
        "import sys; from yolov3 import export; assert 'torch' not in sys.modules;"
        "import torch; from yolov3 import DetectMultiBackend;"
        "DetectMultiBackend(sys.argv[1]).candidates(torch.zeros(1, 32, 32, 3, dtype=torch.uint8), 0.1, True);"
        "assert not {'torchvision', 'torch._dynamo', 'ultralytics'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, saved(model, tmp_path)], cwd=ROOT).returncode == 0


def test_a_real_model_keeps_its_ap(real_data, tmp_path):
    from yolov3 import val

    needs("onnxruntime", "openvino")
    weights = shutil.copy(real_data / "weights" / "yolov5n.pt", tmp_path)
    options = {"data": real_data / "datasets" / "coco80" / "data.yaml", "imgsz": 256, "amp": "off", "noplots": True}
    files = [weights, *export.run(weights=weights, include=["onnx", "openvino"], dynamic=True, imgsz=256)]
    source, *exports = (val.run(weights=file, project=tmp_path, **options).ap for file in files)
    assert source > 0.1
    assert exports == pytest.approx([source, source], abs=0.003)
