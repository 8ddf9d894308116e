import pytest
import torch

from yolov3 import ComputeLoss, Model, non_max_suppression
from yolov3.utils.nms import Suppression


def build(cfg, nc, darknet):
    torch.manual_seed(nc)
    model = Model(cfg, nc=nc).to(memory_format=torch.channels_last)
    model.head.darknet = darknet
    return model


@pytest.mark.parametrize(("nc", "darknet"), [(1, False), (7, False), (7, True)])
def test_loss_and_gradients_equal_the_dense_routes(mini_cfg, nc, darknet):
    model, images = build(mini_cfg, nc, darknet), torch.rand(3, 3, 64, 96)
    targets = torch.rand(30, 6) * torch.tensor([3, nc, 1, 1, 0.5, 0.5])
    targets[:, :2] = targets[:, :2].floor()
    compute_loss = ComputeLoss(model)
    dense, dense_items = compute_loss(model(images), targets)
    matches = compute_loss.match(model.grid_shapes(64, 96), 3, targets, images.device)
    sparse, sparse_items = compute_loss.score(*model(images, cells=matches.cells), matches)
    torch.testing.assert_close(sparse_items, dense_items)
    parameters = list(model.parameters())
    torch.testing.assert_close(torch.autograd.grad(sparse, parameters), torch.autograd.grad(dense, parameters))


@pytest.mark.parametrize(("nc", "darknet"), [(1, False), (7, False), (7, True)])
@pytest.mark.parametrize("conf", [0.0, 0.05, 0.3, 1.0])
@torch.no_grad()
def test_detections_equal_the_dense_routes(mini_cfg, nc, darknet, conf):
    model = build(mini_cfg, nc, darknet)
    features = [torch.randn(3, 16, 8, 12) * 5, torch.randn(3, 24, 4, 6) * 5]
    dense = non_max_suppression(model.eval().head(features), conf)
    sparse = Suppression(conf)(*model.head.candidates(features, conf), 3)
    assert bool(sum(map(len, dense))) == (conf < 1)
    for expected, found in zip(dense, sparse, strict=True):
        torch.testing.assert_close(torch.from_numpy(found.rows), expected, rtol=1e-4, atol=1e-3)


@torch.no_grad()
def test_with_many_classes_only_boxes_that_can_be_detected_are_kept(mini_cfg, monkeypatch):
    monkeypatch.setattr("yolov3.models.head.MAX_LOGITS_AT_ONCE", 50_000)
    head = build(mini_cfg, 1500, darknet=False).eval().head
    features = [torch.randn(2, 16, 8, 12) * 4, torch.randn(2, 24, 4, 6) * 4]
    decoded, _ = head(features)
    confidences = decoded[..., 4] * decoded[..., 5:].amax(-1)
    _, rows = head.candidates(features, 0.02)
    assert 0 < len(rows) == (confidences > 0.02).sum() < (decoded[..., 4] > 0.02).sum()


def test_decoding_follows_the_formula(mini_cfg):
    head = Model(mini_cfg).eval().head
    decoded, raw = head([torch.randn(1, 16, 4, 6), torch.randn(1, 24, 2, 3)])
    s = raw[0][0, 1, 2, 5].sigmoid()  # the second anchor, 12 pixels square, at row 2 and column 5
    expected = torch.cat([(2 * s[:2] - 0.5 + torch.tensor([5, 2])) * 8, (2 * s[2:4]) ** 2 * 12, s[4:]])
    torch.testing.assert_close(decoded[0, 24 + 2 * 6 + 5], expected)


def test_with_one_class_confidence_is_objectness(mini_cfg):
    decoded, _ = Model(mini_cfg, nc=1).eval()(torch.rand(1, 3, 64, 64))
    assert non_max_suppression(decoded, 0)[0][0, 4] == decoded[0, :, 4].max()
    assert (decoded[..., 5] == 1).all()


@torch.no_grad()
def test_a_nan_is_a_candidate(mini_cfg):
    features = [torch.zeros(2, 16, 4, 6), torch.zeros(2, 24, 2, 3)]
    features[1][1, 0, 0, 0] = torch.nan
    images, rows = Model(mini_cfg).eval().head.candidates(features, 0.9)
    assert images.tolist() == [1, 1] and rows.isnan().all()
