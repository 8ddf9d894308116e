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
from yolov3.engine.backends.formats.tflite import quantized
from yolov3.models.branches import Branch, join_branches
from yolov3.utils.optional import require


def test_inputs_are_rounded_and_clipped():
    values = np.random.default_rng(0).uniform(-0.5, 1.5, (2, 5, 7, 3)).astype(np.float32)
    expected = (values / 0.004 - 120).round().clip(-128, 127).astype(np.int8)
    np.testing.assert_array_equal(quantized(values, 0.004, -120), expected, strict=True)


@pytest.mark.slow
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


@pytest.mark.slow
def test_int8_has_no_float_tensor_and_keeps_the_biases_of_empty_filters(tmp_path):
    """In a model of two branches, each scale has classes that only their bias turns on or off."""
    branches = [Branch(lively_model(), NAMES[:2]), Branch(lively_model(1, ("new",)), ["new"])]
    model = join_branches(branches, [*NAMES[:2], "new"])
    path = exported(model, tmp_path, "tflite", int8=True, data=write_pictures(tmp_path / "photos"))
    assert path.name == "net_int8.tflite"
    assert_no_paths(path)
    interpreter = require("ai_edge_litert.interpreter", "").Interpreter(str(path))
    assert {tensor["dtype"] for tensor in interpreter.get_tensor_details()} == {np.int8, np.int32}
    shapes = [output["shape"].tolist() for output in interpreter.get_output_details()]
    assert shapes == [[1, 4, 6, 24], [1, 2, 3, 24]] * 2

    backend = DetectMultiBackend(path)
    found, (expected, _) = backend(IMAGES), model(IMAGES)
    assert 0 < (found - expected)[..., 4:].abs().mean() < 0.05
    assert (found - expected)[..., -1].abs().max() < 0.001
    assert_candidates(backend.candidates(PICTURES, 0.6), found, 0.6)
