"""LiteRT files."""

import json
import os
import sys
import zipfile

import numpy as np
import pytest
from exports import (
    IMAGES,
    NAMES,
    PICTURES,
    assert_candidates,
    assert_no_paths,
    exported,
    lively_model,
    write_pictures,
)

from yolov3 import DetectMultiBackend, InputError
from yolov3.utils.optional import require

pytestmark = pytest.mark.slow


def test_a_float_file_runs_and_its_converter_stays_out_of_this_process(tmp_path):
    model = lively_model()
    environment = dict(os.environ)
    path = exported(model, tmp_path, "tflite", batch_size=2)
    assert "litert_torch" not in sys.modules
    assert dict(os.environ) == environment
    assert_no_paths(path)
    with zipfile.ZipFile(path) as archive:
        assert json.loads(archive.read("metadata.json"))["names"] == NAMES
    assert_candidates(DetectMultiBackend(path).candidates(PICTURES, 0.6), model(IMAGES)[0], 0.6)

    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(InputError, match="truncated"):
        DetectMultiBackend(path)


def test_int8_has_no_float_tensor_and_gives_logits(tmp_path):
    model = lively_model()
    path = exported(model, tmp_path, "tflite", int8=True, data=write_pictures(tmp_path / "photos"))
    assert path.name == "net_int8.tflite"
    assert_no_paths(path)
    interpreter = require("ai_edge_litert.interpreter", "").Interpreter(str(path))
    assert {tensor["dtype"] for tensor in interpreter.get_tensor_details()} == {np.int8, np.int32}
    assert [output["shape"].tolist() for output in interpreter.get_output_details()] == [[1, 4, 6, 24], [1, 2, 3, 24]]
    assert 0 < (DetectMultiBackend(path)(IMAGES) - model(IMAGES)[0])[..., 4:].abs().mean() < 0.05
