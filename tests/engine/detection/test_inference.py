import numpy as np
import torch

from yolov3.data.letterbox import Letterbox
from yolov3.engine.detection.inference import Inference
from yolov3.utils.nms import Suppression

CANVASES = torch.zeros(2, 64, 64, 3, dtype=torch.uint8)
LETTERBOXES = [Letterbox((64, 64), (64, 64), (64, 64)), Letterbox((128, 64), (64, 32), (64, 64))]


def network(canvases, min_objectness):
    """Two overlapping boxes of different classes, both in the second image."""
    return torch.tensor([1, 1]), torch.tensor([[32, 32, 20, 10, 0.5, 0.1, 0.9], [33, 32, 20, 10, 0.5, 0.8, 0.1]])


def test_boxes_come_back_in_their_own_images_pixels():
    first, second = Inference(network, Suppression())(CANVASES, LETTERBOXES)
    assert len(first.rows) == 0
    np.testing.assert_allclose(second.rows, [[44, 22, 84, 42, 0.45, 1], [46, 22, 86, 42, 0.4, 0]])


def test_as_a_single_class_boxes_suppress_each_other():
    _, second = Inference(network, Suppression(), single_class=True)(CANVASES, LETTERBOXES)
    np.testing.assert_allclose(second.rows, [[44, 22, 84, 42, 0.45, 0]])
