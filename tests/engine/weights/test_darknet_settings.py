"""What a .cfg says beyond the classic layers: YOLOv4's keys, grey and oblong inputs, stretching, and `nms_kind`."""

import cv2
import numpy as np
import pytest
import torch
from darknet_files import assert_same_boxes, in_opencv4, v4_tiny, write_random
from exports import IMAGES, PICTURES, assert_candidates, needs
from runs import assert_same_run, at_batch

from yolov3 import ComputeLoss, DetectMultiBackend, InputError, export, load, train, val
from yolov3.engine.options.train import TrainOptions
from yolov3.engine.training.relaunch import as_arguments
from yolov3.engine.weights.locate import read_weights
from yolov3.utils.boxes import xywh_to_xyxy
from yolov3.utils.nms import Suppression

GREY_NET = "width=96\nheight=64\nchannels=1"
PHOTO = cv2.resize(PICTURES[0].numpy(), (70, 110))


@pytest.mark.parametrize("new_coords", [False, True])
def test_yolov4_tiny_gives_opencvs_boxes_by_every_route(tmp_path, new_coords):
    path = write_random(tmp_path, v4_tiny(new_coords=new_coords))
    backend = DetectMultiBackend(path)
    decoded, _ = backend(IMAGES)
    assert_candidates(backend.candidates(PICTURES, 0.5), decoded, 0.5)
    for raw in (False, True):
        exported = DetectMultiBackend(export.run(weights=path, raw=raw))
        torch.testing.assert_close(exported(IMAGES), decoded, rtol=1e-3, atol=1e-3)
        assert_candidates(exported.candidates(PICTURES, 0.5), decoded, 0.5)
    assert_same_boxes(in_opencv4(path, IMAGES[:1]), decoded, IMAGES)


@pytest.mark.parametrize("new_coords", [False, True])
def test_the_loss_decodes_as_inference_does(tmp_path, new_coords):
    """Give every cell a label's own box, by the inverse of Darknet's formulas. Then there is no box loss."""
    model = read_weights(write_random(tmp_path, v4_tiny(new_coords=new_coords))).model
    centre, size = torch.tensor([37.0, 25.0]), torch.tensor([38.0, 36.0])
    raw = []
    for anchors, stride, scale_x_y in zip(model.head.anchors, (16, 32), (1.2, 1.05), strict=True):
        logits = torch.zeros(1, 3, 64 // stride, 96 // stride, 8)
        logits[..., :2] = ((centre / stride % 1 - 0.5) / scale_x_y + 0.5).logit()
        ratios = (size / stride / anchors)[:, None, None]
        logits[..., 2:4] = (ratios.sqrt() / 2).logit(1e-4) if new_coords else ratios.log()
        raw.append(logits)
    target = torch.cat([torch.zeros(2), torch.cat([centre, size]) / torch.tensor([96, 64] * 2)])
    loss = ComputeLoss(model, hyp={"box": 1.0})
    assert all(len(classes) for classes in loss.build_targets(raw, target[None]).classes)
    assert loss(raw, target[None])[1][0] < 1e-4


@pytest.mark.parametrize(
    ("revision", "key", "stretch"),
    [(0, "", False), (5, "", True), (5, "letter_box=1", False), (0, "letter_box=0", True)],
)
def test_the_files_decide_on_stretching_and_exports_keep_the_choice(tmp_path, revision, key, stretch):
    path = write_random(tmp_path, v4_tiny(f"width=96\nheight=64\n{key}"), revision)
    assert DetectMultiBackend(path).stretch == stretch
    for chosen, expected in ((None, stretch), (not stretch, not stretch)):
        exports = export.run(weights=path, include=["darknet", "torchscript"], stretch=chosen)
        assert [DetectMultiBackend(each).stretch for each in exports] == [expected, expected]
        assert f"letter_box={0 if expected else 1}" in exports[0].with_suffix(".cfg").read_text()


@pytest.mark.parametrize("include", [None, "torchscript", "onnx"])
def test_a_grey_oblong_network_sees_the_stretched_grey_image(tmp_path, include):
    path = write_random(tmp_path, v4_tiny(GREY_NET))
    grey = cv2.cvtColor(cv2.resize(PHOTO, (96, 64)).astype(np.float32) / 255, cv2.COLOR_RGB2GRAY)
    (decoded,), _ = read_weights(path).model.eval()(torch.from_numpy(grey)[None, None])
    confidences = (decoded[:, 4:5] * decoded[:, 5:]).amax(1).detach()
    box = xywh_to_xyxy(decoded[confidences.argmax(), :4].detach()) * torch.tensor([70 / 96, 110 / 64] * 2)
    expected = [*box.numpy().clip(0, [70, 110] * 2), confidences.max()]

    if include:
        needs(*["onnx", "onnxruntime"] if include == "onnx" else [])
        (path,) = export.run(weights=path, include=include)
    model = load(path, "cpu", amp="off")
    np.testing.assert_allclose(model(PHOTO).xyxy[0][0, :5], expected, atol=0.01)
    model.stretch = False
    assert not np.allclose(model(PHOTO).xyxy[0][0, :5], expected, atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("stretch", [None, False])
def test_training_follows_the_input_and_passes_it_on(quick, tmp_path, monkeypatch, stretch):
    del quick["cfg"], quick["imgsz"]
    options = quick | {"weights": write_random(tmp_path, v4_tiny(GREY_NET)), "stretch": stretch, "amp": "off"}
    seen = []
    at_batch(monkeypatch, 0, lambda batch: seen.append(batch.images.shape[1:3]))
    train.run(**options)
    assert seen == [(64, 96)]
    backend = DetectMultiBackend("best.pt")
    assert (backend.stretch, backend.channels, backend.imgsz, backend.aspect) == (stretch is None, 1, 96, 1.5)
    metrics = val.run(weights="best.pt", amp="off", noplots=True)
    assert metrics.ap50 == pytest.approx(backend.run["metrics"]["ap50"], abs=1e-4)

    train.run(**options | {"name": "cached", "cache": "disk"})
    assert_same_run("runs/train/exp", "runs/train/cached")


def test_no_stretch_reaches_the_other_ranks():
    options = TrainOptions.from_keywords({"stretch": False, "rect": False})
    assert as_arguments(options) == ["--no-stretch"]


def test_val_stretches_as_detect_does(tmp_path):
    path = write_random(tmp_path, v4_tiny())
    (tmp_path / "data").mkdir()
    photo = tmp_path / "data" / "a.png"
    cv2.imwrite(str(photo), cv2.resize(PHOTO, (180, 100)))
    photo.with_suffix(".txt").write_text("2 0.5 0.5 0.5 0.5\n")
    (tmp_path / "data.yaml").write_text("train: data\nval: data\nnames: [a, b, c]\n")
    settings = {"data": tmp_path / "data.yaml", "amp": "off", "conf": 0.25}
    (found,) = val.run(weights=path, project=tmp_path, noplots=True, **settings).detections.values()
    assert len(found) > 3
    np.testing.assert_allclose(found, load(path, "cpu", **settings)(photo).xyxy[0], atol=1e-3)


def test_an_ensemble_that_disagrees_on_stretching_needs_the_flag(tmp_path):
    path = write_random(tmp_path, v4_tiny())
    members = [path, *export.run(weights=path, include="darknet", stretch=False)]
    with pytest.raises(InputError, match="--stretch"):
        load(members, "cpu")
    assert len(load(members, "cpu", stretch=True)(PHOTO).xyxy[0])


@pytest.mark.parametrize("labels", ["best", "together"])
def test_diou_keeps_a_box_whose_centre_is_further_off(labels):
    """The IoU is 0.5. The penalty is (10**2 / (40**2 + 30**2)) ** beta: 0.145 for 0.6, and 0.04 for 1."""
    rows = torch.tensor([[15, 15, 30, 30, 0.9, 1], [25, 15, 30, 30, 0.8, 1]])
    for beta, count in ((None, 1), (0.6, 2), (1, 1)):
        (found,) = Suppression(iou=0.45, labels=labels, diou_beta=beta)(torch.zeros(2, dtype=torch.long), rows, 1)
        assert len(found.rows) == count


def test_nms_kind_is_followed_or_refused(tmp_path):
    counts = []
    for keys in ("", "nms_kind=greedynms\nbeta_nms=0.1", "nms_kind=diounms", "nms_kind=diounms\nbeta_nms=0.1"):
        path = write_random(tmp_path, v4_tiny(yolo=keys))
        counts.append(len(load(path, "cpu", amp="off", conf=0.1, iou=0.1)(PHOTO).xyxy[0]))
    assert counts[0] < counts[1] == counts[2] < counts[3]
    assert len(load(export.run(weights=path), "cpu", conf=0.1, iou=0.1)(PHOTO).xyxy[0]) == counts[3]
    needs("onnx", "onnxruntime")
    with pytest.raises(InputError, match="nms_kind"):
        export.run(weights=path, include="onnx", nms=True)
