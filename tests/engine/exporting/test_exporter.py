"""What export.py refuses, and what it leaves behind."""

import sys
from dataclasses import replace

import cv2
import pytest
from exports import PICTURES, exported, lively_model, saved

from yolov3 import InputError, export
from yolov3.engine.backends.formats import torchscript
from yolov3.engine.exporting.samples import choose_samples
from yolov3.engine.options.export import ExportOptions


@pytest.fixture(scope="module")
def model():
    return lively_model()


def test_calibration_images_need_no_labels(model, tmp_path):
    (tmp_path / "photos").mkdir()
    cv2.imwrite(str(tmp_path / "photos/a.png"), PICTURES[0].numpy())
    options = ExportOptions(
        weights=str(saved(model, tmp_path)), include=["openvino"], data=str(tmp_path / "photos"), int8=True
    )
    assert choose_samples(options).paths == [str(tmp_path / "photos/a.png")]


def test_a_wrong_export_is_not_saved(model, tmp_path, monkeypatch):
    path = exported(model, tmp_path, "torchscript")
    before = path.read_bytes()

    def write_another_model(job, draft):
        torchscript.write_torchscript(replace(job, model=lively_model(1)), draft)

    monkeypatch.setattr(torchscript, "FORMAT", replace(torchscript.FORMAT, write=write_another_model))
    with pytest.raises(InputError, match="was not saved"):
        exported(model, tmp_path, "torchscript")
    assert path.read_bytes() == before
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--int8 --include onnx", "no effect without --include openvino"),
        ("--nms", "not torchscript"),
        ("--half", "--device"),
        ("--include onnx --conf 0.1", "no effect without --nms"),
        ("--opset 12", "no effect without --include onnx"),
        ("--include engine", "onnx, openvino"),
        ("--include onnx", "pip install onnx"),
    ],
)
def test_a_flag_that_cannot_act_is_refused(model, tmp_path, capsys, monkeypatch, flags, message):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(SystemExit, match="2"):
        export.main(["--weights", str(saved(model, tmp_path)), *flags.split()])
    assert message in capsys.readouterr().err
