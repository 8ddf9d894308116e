"""Raw exports: their outputs, and decoding them."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from exports import IMAGES, PICTURES, ROOT, assert_candidates, exported, lively_model, needs, saved

from yolov3 import DetectMultiBackend
from yolov3.engine.backends.decoding import Decoder, describe_head, head_from
from yolov3.models.head import Detect
from yolov3.utils.optional import require


@pytest.mark.parametrize("darknet", [False, True])
@pytest.mark.parametrize("classes", [1, 4])
def test_a_head_rebuilt_from_json_decodes_as_the_head_does(darknet, classes):
    torch.manual_seed(classes)
    head = Detect(classes, [[10, 14, 23, 27], [81, 82, 135, 169]], [8, 8], [16, 32], darknet).eval()
    features = [9 * torch.randn(3, 8, 4, 6), 9 * torch.randn(3, 8, 2, 3)]
    with torch.no_grad():
        expected, _ = head(features)
        maps = [conv(feature_map) for conv, feature_map in zip(head.m, features, strict=True)]
    rebuilt = head_from(json.loads(json.dumps(describe_head(head))), classes)
    torch.testing.assert_close(Decoder(rebuilt)(maps), expected)
    torch.testing.assert_close(Decoder(rebuilt, size=(96, 64))(maps), expected)
    assert_candidates(Decoder(rebuilt).candidates(maps, 0.1, lambda values, _: values), expected, 0.1)


@pytest.mark.parametrize(
    ("include", "options"), [("torchscript", {}), ("onnx", {"dynamic": True}), ("openvino", {"batch_size": 2})]
)
def test_a_raw_export_runs_like_any_other(tmp_path, include, options):
    model = lively_model()
    backend = DetectMultiBackend(exported(model, tmp_path, include, raw=True, **options))
    expected, _ = model(IMAGES)
    torch.testing.assert_close(backend(IMAGES), expected, rtol=1e-3, atol=1e-3)
    assert_candidates(backend.candidates(PICTURES, 0.6), expected, 0.6)


@pytest.mark.parametrize("names", [("one",), ("one", "two")])
def test_the_documented_formula_decodes_a_raw_export(tmp_path, names):
    model = lively_model(names=names)
    path = exported(model, tmp_path, "onnx", raw=True)
    last_nodes = [node for node in require("onnx", "").load(path).graph.node if node.output[0].startswith("output")]
    assert [node.op_type for node in last_nodes] == ["Conv", "Conv"]
    session = require("onnxruntime", "").InferenceSession(path)
    head = json.loads(session.get_modelmeta().custom_metadata_map["yolov3"])["raw_head"]
    assert (head["strides"], head["box_encoding"], head["anchors"][0][0]) == ([16, 32], "yolov5", [10, 14])

    rows = []
    outputs = session.run(["output0", "output1"], {"images": IMAGES[:1].contiguous().numpy()})
    for output, stride, anchors in zip(outputs, head["strides"], head["anchors"], strict=True):
        sigmoids = 1 / (1 + np.exp(-output.reshape(len(anchors), -1, *output.shape[2:])))
        for anchor, row, column in np.ndindex(sigmoids[:, 0].shape):
            x, y, w, h, *scores = sigmoids[anchor, :, row, column]
            centre = (2 * x - 0.5 + column) * stride, (2 * y - 0.5 + row) * stride
            rows.append([*centre, (2 * w) ** 2 * anchors[anchor][0], (2 * h) ** 2 * anchors[anchor][1], *scores])
    np.testing.assert_allclose(rows, model(IMAGES[:1])[0][0], rtol=1e-3, atol=1e-3)


@pytest.mark.cuda
def test_a_raw_onnx_file_gives_its_boxes_on_the_chosen_device(tmp_path):
    needs("onnx", "onnxruntime")
    model = lively_model()
    flags = ["--weights", saved(model, tmp_path), "--img", "64", "96", "--include", "onnx", "--raw"]
    subprocess.run([sys.executable, ROOT / "export.py", *flags], check=True)
    image_indices, rows = DetectMultiBackend(tmp_path / "net.onnx", "0").candidates(PICTURES, 0.6)
    assert image_indices.is_cuda
    assert rows.is_cuda
    assert_candidates((image_indices.cpu(), rows.cpu()), model(IMAGES)[0], 0.6)
