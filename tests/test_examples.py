"""The programs in examples/, which run without this library."""

import json
import os
import subprocess
import sys

import cv2
import numpy as np
import pytest
from exports import PICTURES, ROOT, exported, lively_model

from yolov3 import load


@pytest.mark.parametrize("size", [(120, 50), (301, 403)])
def test_the_onnx_example_gives_detects_boxes(tmp_path, size):
    path = exported(lively_model(), tmp_path, "onnx")
    photo = tmp_path / "photo.png"
    cv2.imwrite(str(photo), cv2.resize(PICTURES[0].numpy(), size))
    without_torch = "import runpy, sys; sys.modules['torch'] = None; del sys.argv[0]; runpy.run_path(sys.argv[0])"
    command = [sys.executable, "-c", without_torch, ROOT / "examples" / "detect_onnx.py", path, photo]
    printed = subprocess.check_output(command, env=os.environ | {"ORT_DISABLE_TELEMETRY": "1"}, cwd=tmp_path)
    found = [json.loads(line) for line in printed.splitlines()]

    predictor = load(path, "cpu")
    expected = np.asarray(predictor(photo).xyxy[0])
    assert len(expected) > 5
    np.testing.assert_allclose([[*each["xyxy"], each["confidence"]] for each in found], expected[:, :5], atol=0.01)
    assert [each["name"] for each in found] == [predictor.names[label] for label in expected[:, 5]]
