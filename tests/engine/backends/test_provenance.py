"""An export holds no path of the user's, and yet finds its dataset while its checkpoint is beside it."""

import sys
import zipfile

import pytest
from exports import ROOT, exported, lively_model, saved

from yolov3 import DetectMultiBackend, InputError, val

NAMES = ("circle", "square", "triangle")


def run_record(data):
    return {"data": str(data), "seed": 3, "samples": ["/home/secret/patient.png"], "added_later": "/home/secret"}


def contents(path):
    """Every name and byte of an export, with archives unpacked."""
    files = list(path.iterdir()) if path.is_dir() else [path]
    found = b"".join(file.read_bytes() for file in files)
    for file in filter(zipfile.is_zipfile, files):
        with zipfile.ZipFile(file) as archive:
            found += b"".join(archive.read(name) for name in archive.namelist())
    return found


@pytest.mark.parametrize(
    ("include", "options"),
    [("torchscript", {}), ("onnx", {}), ("onnx", {"nms": True, "dynamic": True}), ("openvino", {})],
)
def test_no_path_is_shipped(tmp_path, include, options):
    known = {"run": run_record("/home/secret/data.yaml")}
    found = contents(exported(lively_model(), tmp_path, include, known, **options))
    for private in ("secret", "patient", tmp_path.name, ".export-", ROOT, sys.prefix, "site-packages"):
        assert str(private).encode() not in found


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
