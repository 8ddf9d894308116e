import os

import pytest
import torch

from yolov3 import InputError, Model, train, val
from yolov3.engine import devices
from yolov3.engine.training import preparation
from yolov3.engine.training.memory import _kept_values_per_pixel, largest_batch


def test_the_largest_batch():
    assert largest_batch(free=80e9, fixed=2e9, per_image=0.5e9, images=100_000) == 112
    assert largest_batch(16e9, 1.2e9, 0.7e9, images=100_000) == 15
    assert largest_batch(80e9, 2e9, 0.5e9, images=200) == 25
    assert largest_batch(1e9, 2e9, 0.5e9, images=200) == 1


def test_the_estimate_is_close_below_what_autograd_keeps(mini_cfg):
    model = Model(mini_cfg).train()
    kept = {}

    def keep(tensor):
        if tensor.ndim == 4 and not isinstance(tensor, torch.nn.Parameter):
            kept[tensor.data_ptr()] = tensor
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        model.features(torch.zeros(1, 3, 128, 128))
    measured = sum(tensor.numel() for tensor in kept.values()) / 128**2
    assert 0.4 * measured < _kept_values_per_pixel(model) <= measured


@pytest.mark.parametrize("changes", [{"batch_size": 10**9}, {"batch_size": 10**30}, {"imgsz": 16384, "batch_size": 64}])
def test_a_batch_that_cannot_fit_is_refused_before_anything_is_written(quick, monkeypatch, changes):
    monkeypatch.setattr(devices, "memory_limit", lambda: 64 * 2**30)
    with pytest.raises(InputError, match=r"needs at least .* has 64 GiB\. Lower --batch-size or --img"):
        train.run(**quick | changes)
    assert not os.path.exists("runs")


def test_a_batch_that_cannot_fit_is_refused_before_images_are_cached(quick, monkeypatch):
    monkeypatch.setattr(preparation, "cache_images", lambda *_: pytest.fail("the images were cached"))
    with pytest.raises(InputError, match="needs at least"):
        train.run(**quick | {"batch_size": 10**12, "cache": "ram"})


def test_val_refuses_images_that_cannot_fit_and_takes_any_batch_size(quick, monkeypatch):
    best = train.run(**quick | {"epochs": 1}).best
    assert val.run(weights=best, batch_size=10**9, noplots=True, device="cpu").images == 7
    monkeypatch.setattr(devices, "SMALLEST_MEMORY", 0)
    monkeypatch.setattr(devices, "memory_limit", lambda: 2**20)
    with pytest.raises(InputError, match="needs at least"):
        val.run(weights=best, imgsz=1024, noplots=True, device="cpu")
