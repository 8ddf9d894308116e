"""ncnn folders."""

import json

import numpy as np
import pytest
import torch
from exports import IMAGES, NAMES, PICTURES, assert_candidates, assert_no_paths, exported, lively_model

from yolov3 import DetectMultiBackend, InputError
from yolov3.utils.optional import require

pytestmark = pytest.mark.slow


def test_the_folder_runs_in_plain_ncnn_and_here(tmp_path):
    model = lively_model()
    folder = exported(model, tmp_path, "ncnn")
    assert folder.name == "net_ncnn_model"
    assert sorted(file.name for file in folder.iterdir()) == ["metadata.json", "model.ncnn.bin", "model.ncnn.param"]
    assert json.loads((folder / "metadata.json").read_text())["names"] == NAMES
    assert_no_paths(folder)
    expected, _ = model(IMAGES)
    assert_candidates(DetectMultiBackend(folder).candidates(PICTURES, 0.6), expected, 0.6)

    ncnn = require("ncnn", "")
    net = ncnn.Net()
    net.load_param(str(folder / "model.ncnn.param"))
    net.load_model(str(folder / "model.ncnn.bin"))
    with net.create_extractor() as extractor:
        image = IMAGES[0].contiguous().numpy()
        extractor.input("in0", ncnn.Mat(image))
        np.testing.assert_allclose(extractor.extract("out0")[1].numpy(), expected[0], rtol=0.02, atol=0.1)

    weights = folder / "model.ncnn.bin"
    weights.write_bytes(weights.read_bytes()[:1000])
    with pytest.raises(InputError, match="truncated"):
        DetectMultiBackend(folder / "model.ncnn.param")


@pytest.mark.parametrize("raw", [False, True])
def test_fp16_weights_and_a_single_class(tmp_path, raw):
    model = lively_model(names=("one",))
    folder = exported(model, tmp_path, "ncnn", half=True, raw=raw)
    assert (folder / "model.ncnn.bin").stat().st_size < 0.55 * (tmp_path / "net.pt").stat().st_size
    torch.testing.assert_close(DetectMultiBackend(folder)(IMAGES), model(IMAGES)[0], rtol=0.05, atol=0.3)
