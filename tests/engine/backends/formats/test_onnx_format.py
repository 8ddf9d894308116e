"""ONNX files, as other programs read them."""

import ast

import cv2
import numpy as np
import pytest
from exports import IMAGES, NAMES, exported, lively_model, needs

from yolov3 import DetectMultiBackend, InputError
from yolov3.utils.optional import require


@pytest.fixture(scope="module")
def model():
    return lively_model()


def test_onnx_has_the_usual_interface_and_runs_in_opencv(model, tmp_path):
    needs("onnxslim")
    path, onnx = exported(model, tmp_path, "onnx", opset=12, simplify=True), require("onnx", "")
    graph = onnx.load(path)
    onnx.checker.check_model(graph, full_check=True)
    ports = [*graph.graph.input, *graph.graph.output]
    shapes = {port.name: [side.dim_value for side in port.type.tensor_type.shape.dim] for port in ports}
    assert shapes == {"images": [1, 3, 64, 96], "output0": [1, 90, 8]}
    stored = {entry.key: entry.value for entry in graph.metadata_props}
    assert (stored["stride"], ast.literal_eval(stored["names"])) == ("32", dict(enumerate(NAMES)))
    network = cv2.dnn.readNetFromONNX(str(path))
    network.setInput(IMAGES[:1].contiguous().numpy())
    np.testing.assert_allclose(network.forward(), model(IMAGES[:1])[0], rtol=1e-3, atol=1e-3)
    with pytest.raises(InputError, match="runs in fp32"):
        DetectMultiBackend(path, fp16=True)

    del graph.metadata_props[:]
    onnx.save(graph, path)
    assert DetectMultiBackend(path).names == {0: "0", 1: "1", 2: "2"}
