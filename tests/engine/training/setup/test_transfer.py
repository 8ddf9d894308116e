import torch

from yolov3 import Model
from yolov3.engine.training.setup.transfer import Transfer
from yolov3.engine.weights.checkpoint import Weights


def test_head_rows_carry_over_by_name(mini_cfg):
    source, model = Model(mini_cfg, nc=3).eval(), Model(mini_cfg, nc=4).eval()
    source.names, model.names = ["cat", "dog", "bird"], ["bird", "fox", "Cat", "owl"]
    Transfer.between(Weights(source), model).copy_weights()
    images = torch.rand(1, 3, 32, 32)
    torch.testing.assert_close(
        model(images)[0][..., [0, 1, 2, 3, 4, 5, 7]], source(images)[0][..., [0, 1, 2, 3, 4, 7, 5]]
    )
