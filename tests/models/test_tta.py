import pytest
import torch

from yolov3.models.tta import augmented_views


@pytest.mark.parametrize("keep_size", [False, True])
def test_a_box_found_in_any_view_maps_back_to_the_object(keep_size):
    images = torch.zeros(1, 3, 192, 288)
    images[..., 30:90, 36:156] = 1
    views = list(augmented_views(images, 32, keep_size))
    assert [view.mirror_width for view in views] == [None, 288, None]
    for view in views:
        height, width = view.images.shape[2:]
        assert (height, width) == (192, 288) if keep_size else height % 32 == width % 32 == 0
        ys, xs = (view.images[0, 0] > 0.6).nonzero().float().T
        box = [xs.mean() + 0.5, ys.mean() + 0.5, xs.max() - xs.min() + 1, ys.max() - ys.min() + 1]
        restored = view.restore(torch.tensor([[*box, 1, 0.5]]))[0]
        assert restored[:4].tolist() == pytest.approx([96, 60, 120, 60], abs=1)
        assert restored[4:].tolist() == pytest.approx([view.scale[0], 0.5])
