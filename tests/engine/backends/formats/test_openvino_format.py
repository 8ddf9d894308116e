"""OpenVINO folders."""

import subprocess
import sys

import cv2
import pytest
import torch
from exports import IMAGES, NAMES, PICTURES, ROOT, assert_no_paths, exported, lively_model, needs, saved

from yolov3 import DetectMultiBackend


@pytest.fixture(scope="module")
def model():
    return lively_model()


@pytest.mark.parametrize("left_behind", ["net.yaml", "metadata.json"])
def test_either_metadata_file_is_enough(model, tmp_path, left_behind):
    folder = exported(model, tmp_path, "openvino", stretch=True, raw=True, dynamic=True)
    (folder / left_behind).unlink()
    backend = DetectMultiBackend(folder)
    assert (list(backend.names.values()), backend.stretch) == (NAMES, True)
    torch.testing.assert_close(backend(IMAGES), model(IMAGES)[0], rtol=1e-3, atol=1e-3)


@pytest.mark.slow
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
    assert_no_paths(path)
    assert (path / "net.bin").stat().st_size < 0.3 * (tmp_path / "net.pt").stat().st_size
    assert 0 < (DetectMultiBackend(path)(IMAGES) - model(IMAGES)[0])[..., 4:].abs().mean() < 0.05
