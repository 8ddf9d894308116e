"""An export holds no path of the user's, and yet finds its dataset while its checkpoint is beside it."""

import pytest
from exports import assert_no_paths, exported, lively_model, saved

from yolov3 import DetectMultiBackend, InputError, val

NAMES = ("circle", "square", "triangle")


def run_record(data):
    return {"data": str(data), "seed": 3, "samples": ["/home/secret/patient.png"], "added_later": "/home/secret"}


@pytest.mark.parametrize(
    ("include", "options"),
    [("torchscript", {}), ("onnx", {}), ("onnx", {"nms": True, "dynamic": True}), ("openvino", {})],
)
def test_no_path_is_shipped(tmp_path, include, options):
    known = {"run": run_record("/home/secret/data.yaml")}
    assert_no_paths(exported(lively_model(), tmp_path, include, known, **options), "secret", "patient")


@pytest.mark.parametrize("include", ["onnx", "openvino"])
def test_val_finds_the_dataset_through_the_checkpoint(shapes, tmp_path, include):
    model = lively_model(names=NAMES)
    path = exported(model, tmp_path, include, {"run": run_record(shapes)})
    if path.is_dir():
        path = path / "net.xml"
    assert val.run(weights=path, project=tmp_path, noplots=True).images == 7

    saved(model, tmp_path, run=run_record("another/data.yaml"))
    assert DetectMultiBackend(path).run["seed"] == 3
    with pytest.raises(InputError, match="does not record its dataset"):
        val.run(weights=path, project=tmp_path, noplots=True)
