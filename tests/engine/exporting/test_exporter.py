"""What export.py refuses, and what it leaves behind."""

import signal
import sys
from dataclasses import replace

import cv2
import pytest
import torch
from exports import PICTURES, exported, lively_model, saved

from yolov3 import InputError, export
from yolov3.engine.backends.exported import ExportedNetwork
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
        ("--int8", "no effect without --include onnx or openvino or tflite"),
        ("--dynamic --include torchscript ncnn", "not ncnn"),
        ("--nms", "not torchscript"),
        ("--raw --nms --include onnx", "give one"),
        ("--batch-size 1024 --img 16384", "GiB of memory"),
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


@pytest.mark.parametrize("options", [{}, {"half": True}, {"dynamic": True}, {"nms": True}, {"raw": True}])
def test_one_nan_in_the_outputs_is_refused(model, tmp_path, monkeypatch, options):
    run = ExportedNetwork._run

    def run_with_a_nan(network, batch):
        outputs = run(network, batch)
        outputs[0].view(-1)[0] = torch.nan
        return outputs

    monkeypatch.setattr(ExportedNetwork, "_run", run_with_a_nan)
    with pytest.raises(InputError, match=r"gives NaN .* not saved"):
        exported(model, tmp_path, "onnx", **options)
    assert [path.name for path in tmp_path.iterdir()] == ["net.pt"]


@pytest.mark.parametrize("data", ["coco.yaml", "own.yaml"])
def test_a_dataset_is_not_downloaded_just_for_the_check(model, tmp_path, monkeypatch, caplog, data):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("YOLOV3_DATASETS", str(tmp_path / "datasets"))
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("it went online"))
    monkeypatch.setattr("socket.getaddrinfo", lambda *_: pytest.fail("it went online"))
    (tmp_path / "own.yaml").write_text("path: own\ntrain: images\nnames: [a]\ndownload: https://example.invalid/a.zip")
    exported(model, tmp_path, "torchscript", data=data)
    assert "generated pattern" in caplog.text
    assert sorted(path.name for path in tmp_path.iterdir()) == ["net.pt", "net.torchscript", "own.yaml"]


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("include", ["torchscript", "onnx", "openvino"])
def test_a_disk_that_takes_no_more_gives_a_message_and_loses_nothing(model, tmp_path, capsys, include):
    resource = pytest.importorskip("resource")
    path = exported(model, tmp_path, include)
    before = files_in(tmp_path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, limits[1]))
    try:
        with pytest.raises(SystemExit, match="1"):
            export.main(["--weights", str(tmp_path / "net.pt"), "--include", include, "--img", "32"])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert f"{path} could not be written" in capsys.readouterr().err
    assert files_in(tmp_path) == before


@pytest.mark.parametrize("error", [MemoryError(), Exception("[ONNXRuntimeError] : 6 : Exception: std::bad_alloc")])
def test_running_out_of_memory_is_not_called_a_damaged_file(model, tmp_path, monkeypatch, error):
    exported(model, tmp_path, "onnx")
    before = files_in(tmp_path)

    def fail(*_, **__):
        raise error

    monkeypatch.setattr("onnxruntime.InferenceSession", fail)
    with pytest.raises(InputError, match="out of memory"):
        export.run(weights=tmp_path / "net.pt", include="onnx", imgsz=32)
    assert files_in(tmp_path) == before
