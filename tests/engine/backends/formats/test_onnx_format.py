"""ONNX files, as other programs read them."""

import ast
import json
import logging

import cv2
import numpy as np
import pytest
from exports import IMAGES, NAMES, assert_no_paths, exported, lively_model, needs, write_pictures
from opencv4 import run_in_opencv4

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
    assert json.loads(stored["yolov3"])["names"] == NAMES
    network = cv2.dnn.readNetFromONNX(str(path))
    network.setInput(IMAGES[:1].contiguous().numpy())
    np.testing.assert_allclose(network.forward(), model(IMAGES[:1])[0], rtol=1e-3, atol=1e-3)
    with pytest.raises(InputError, match="runs in fp32"):
        DetectMultiBackend(path, fp16=True)

    del graph.metadata_props[:]
    onnx.save(graph, path)
    assert DetectMultiBackend(path).names == {0: "0", 1: "1", 2: "2"}


RUN_IN_OPENCV = """
network = cv2.dnn.readNetFromONNX(sys.argv[1])
network.setInput(np.load(sys.argv[2]))
np.save(sys.argv[2], network.forward())
"""


@pytest.mark.parametrize("version", ["installed", "4"])
@pytest.mark.parametrize("kind", ["tiny", "one class", "spp"])
def test_the_default_export_agrees_in_opencv(tmp_path, kind, version):
    model = lively_model(names=("one",)) if kind == "one class" else lively_model()
    if kind == "spp":
        model = lively_model(cfg="yolov3-spp.yaml", width=0.125)
    path = exported(model, tmp_path, "onnx")
    image = IMAGES[:1].contiguous().numpy()
    if version == "4":
        np.save(tmp_path / "array.npy", image)
        run_in_opencv4(RUN_IN_OPENCV, path, tmp_path / "array.npy")
        found = np.load(tmp_path / "array.npy")
    else:
        network = cv2.dnn.readNetFromONNX(str(path))
        network.setInput(image)
        found = network.forward()
    np.testing.assert_allclose(found, model(IMAGES[:1])[0], rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("options", [{}, {"raw": True, "dynamic": True}, {"nms": True, "simplify": True}])
def test_int8_quantizes_every_convolution_and_no_pixels(model, tmp_path, monkeypatch, options):
    monkeypatch.setattr(logging.root, "handlers", [])
    path = exported(model, tmp_path, "onnx", int8=True, data=write_pictures(tmp_path / "photos"), **options)
    assert not logging.root.handlers
    assert path.name == "net_int8.onnx"
    assert path.stat().st_size < 0.3 * (tmp_path / "net.pt").stat().st_size
    assert_no_paths(path)
    nodes = require("onnx", "").load(path).graph.node
    dequantized = {node.output[0] for node in nodes if node.op_type == "DequantizeLinear"}
    assert all(dequantized.issuperset(node.input[:2]) for node in nodes if node.op_type == "Conv")
    assert ("output0" in dequantized) == ("raw" in options)
    if "nms" not in options:
        assert 0 < (DetectMultiBackend(path)(IMAGES) - model(IMAGES)[0])[..., 4:].abs().mean() < 0.05
