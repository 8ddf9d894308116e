"""What holds for the exports of every format."""

import shutil
from pathlib import Path

import pytest
import torch
import yaml
from exports import IMAGES, NAMES, PICTURES, assert_candidates, exported, lively_model, needs

from yolov3 import DetectMultiBackend, InputError, export
from yolov3.engine.backends.formats import format_named
from yolov3.engine.weights.locate import read_weights

FIXTURES = Path(__file__).parents[3] / "fixtures"


@pytest.fixture(scope="module")
def model():
    return lively_model()


@pytest.mark.parametrize("include", ["torchscript", "onnx", "openvino"])
def test_a_static_export_carries_its_settings_and_takes_any_batch(model, tmp_path, include):
    known = {"multi_label": True, "thresholds": [0.1, 0.2, 0.3]}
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
    model, images = lively_model(names=("one",)), torch.rand(3, 3, 160, 32)
    backend = DetectMultiBackend(exported(model, tmp_path, include, dynamic=True))
    torch.testing.assert_close(backend(images), model(images)[0], rtol=2e-3, atol=2e-3)
    assert (backend.input_size, backend.imgsz) == (None, 96)


@pytest.mark.parametrize("include", ["onnx", "openvino"])
def test_half_halves_the_file(model, tmp_path, include):
    path = exported(model, tmp_path, include, half=True)
    stored = next(path.glob("*.bin")) if path.is_dir() else path
    assert stored.stat().st_size < 0.55 * (tmp_path / "net.pt").stat().st_size
    torch.testing.assert_close(DetectMultiBackend(path)(IMAGES), model(IMAGES)[0], rtol=0.05, atol=0.3)


@pytest.mark.slow
def test_a_real_model_keeps_its_ap(real_data, tmp_path):
    from yolov3 import val

    needs("onnxruntime", "openvino")
    weights = shutil.copy(real_data / "weights" / "yolov5n.pt", tmp_path)
    options = {"data": real_data / "datasets" / "coco80" / "data.yaml", "imgsz": 256, "amp": "off", "noplots": True}
    files = [weights, *export.run(weights=weights, include=["onnx", "openvino"], dynamic=True, imgsz=256)]
    source, *exports = (val.run(weights=file, project=tmp_path, **options).ap for file in files)
    assert source > 0.1
    assert exports == pytest.approx([source, source], abs=0.003)


@pytest.mark.parametrize("include", ["torchscript", "onnx", "openvino"])
def test_the_exports_of_the_first_release_still_run(include):
    """They were made from format-1/best.pt. Only TorchScript's debug records, which hold paths, were taken out."""
    record = format_named(include)
    needs(*record.packages)
    source = read_weights(FIXTURES / "format-1" / "best.pt")
    backend = DetectMultiBackend(FIXTURES / "exports-0.1.0" / f"best{record.ending}")
    images = IMAGES[..., :64]
    torch.testing.assert_close(backend(images), source.model.eval()(images)[0], rtol=1e-3, atol=1e-3)
    assert (list(backend.names.values()), backend.thresholds) == (source.model.names, source.thresholds)
    assert backend.run["data"] == source.run["data"]


def test_names_may_be_edited_but_not_their_number(model, tmp_path):
    folder = exported(model, tmp_path, "openvino", raw=True)
    metadata = yaml.safe_load((folder / "net.yaml").read_text())
    (folder / "net.yaml").write_text(yaml.safe_dump(metadata | {"names": ["a", "b", "c"]}))
    assert DetectMultiBackend(folder).names == {0: "a", 1: "b", 2: "c"}
    (folder / "net.yaml").write_text(yaml.safe_dump(metadata | {"names": ["a", "b"]}))
    with pytest.raises(InputError, match="names 2 classes"):
        DetectMultiBackend(folder)(IMAGES)
    with pytest.raises(InputError, match="can only be run"):
        export.run(weights=folder / "net.xml")
