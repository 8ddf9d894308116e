"""The CPU's layers against torch's own."""

from copy import deepcopy

import pytest
import torch
from torch import nn

from yolov3 import detect, train, val
from yolov3.models.blocks import Conv
from yolov3.models.cpu import batch_norm, chunks
from yolov3.models.cpu import layers as cpu_layers
from yolov3.models.cpu.layers import CpuConv, use_cpu_layers
from yolov3.models.darknet.blocks import DarknetConv, DarknetPool


def network(channels):
    torch.manual_seed(channels)
    layers = nn.Sequential(
        Conv(3, channels, 3),
        nn.MaxPool2d(2, 2),
        Conv(channels, channels, 3),
        DarknetPool(2, 1),
        DarknetConv(channels, channels, 3, 1, 1, True, nn.LeakyReLU(0.1, inplace=True)),
        DarknetConv(channels, channels, 3, 1, 1, False, nn.SiLU()),
    )
    for parameter in layers.parameters():
        if parameter.ndim == 1:
            nn.init.normal_(parameter, 0.5)
    return layers.to(memory_format=torch.channels_last)


def results(layers, images, dtype):
    with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
        output = layers(images.to(dtype))
    output.backward(torch.randn(output.shape, generator=torch.Generator().manual_seed(0)))
    return [output.detach(), *(parameter.grad for parameter in layers.parameters()), *layers.buffers()]


def errors(found, expected):
    return torch.stack([(a - b).float().norm() / b.float().norm() for a, b in zip(found, expected, strict=True)])


@pytest.mark.parametrize("channels", [5, 8, 24, 32, 128])
@pytest.mark.parametrize("shape", [(4, 3, 16, 16), (3, 3, 19, 22), (1, 3, 5, 3)])
@pytest.mark.parametrize("chunk_bytes", [1, chunks.CHUNK_BYTES])
def test_outputs_gradients_and_statistics_are_torchs(channels, shape, chunk_bytes, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr(batch_norm, "LARGE_GRADIENT_BYTES", 4 * chunk_bytes)
    plain = network(channels)
    fast, images = deepcopy(plain), torch.rand(shape).contiguous(memory_format=torch.channels_last)
    use_cpu_layers(fast, torch.float32)
    assert errors(results(fast, images, torch.float32), results(plain, images, torch.float32)).max() < 2e-3


@pytest.mark.parametrize("channels", [8, 32, 128])
def test_bf16_is_about_as_near_to_fp32_as_torchs_bf16(channels):
    exact = network(channels)
    plain, fast = deepcopy(exact), deepcopy(exact)
    use_cpu_layers(fast, torch.bfloat16)
    images = torch.rand(4, 3, 32, 32).contiguous(memory_format=torch.channels_last)
    expected = results(exact, images, torch.float32)
    ours, torchs = (errors(results(layers, images, torch.bfloat16), expected).mean() for layers in (fast, plain))
    assert ours < 1.5 * torchs


def test_evaluation_is_unchanged():
    plain, images = network(8).eval(), torch.rand(2, 3, 16, 16)
    fast = deepcopy(plain)
    use_cpu_layers(fast, torch.float32)
    torch.testing.assert_close((fast(images), fast.state_dict()), (plain(images), plain.state_dict()))


def test_a_unit_keeps_one_map_of_its_own_for_the_backward_pass():
    def saved_bytes(unit):
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(lambda x: sizes.append(x.nbytes) or x, lambda x: x):
            unit(torch.rand(2, 1, 64, 64))
        return sum(sizes)

    unit = Conv(1, 32)
    assert saved_bytes(CpuConv(unit)) < 0.55 * saved_bytes(unit)


def test_they_are_modules_that_print_shows_and_that_share_the_tensors():
    model = network(8)
    before = model.state_dict(keep_vars=True)
    random_state = torch.get_rng_state()
    use_cpu_layers(model, torch.float32)

    assert (str(model).count("CpuConv("), str(model).count("CpuMaxPool2d(")) == (4, 2)
    assert not any("forward" in vars(module) for module in model.modules())
    after = model.state_dict(keep_vars=True)
    assert list(after) == list(before) and all(after[key] is before[key] for key in before)
    assert torch.equal(torch.get_rng_state(), random_state)


def test_fp32_training_takes_the_winograd_branch_and_equals_torchs(monkeypatch):
    calls = []
    apply = cpu_layers.WinogradFunction.apply
    monkeypatch.setattr(cpu_layers, "winograd_is_faster", lambda *_: True)
    monkeypatch.setattr(cpu_layers.WinogradFunction, "apply", lambda x, w: calls.append(x.dtype) or apply(x, w))
    torch.manual_seed(0)
    plain = nn.Sequential(Conv(3, 128), Conv(128, 128, 3)).to(memory_format=torch.channels_last)
    fast, images = deepcopy(plain), torch.rand(2, 3, 17, 19)
    use_cpu_layers(fast, torch.float32)

    assert errors(results(fast, images, torch.float32), results(plain, images, torch.float32)).max() < 1e-4
    assert calls == [torch.float32]
    assert "winograd_dtype=torch.float32" in str(fast[1])


def test_a_frozen_batch_norm_keeps_its_statistics():
    plain, images = Conv(3, 8), torch.rand(2, 3, 8, 8)
    plain.bn.eval()
    torch.testing.assert_close(CpuConv(plain)(images), plain(images))
    assert plain.bn.num_batches_tracked == 0


@pytest.mark.slow
@pytest.mark.parametrize("plain_layers", [False, True])
def test_the_switch_keeps_torchs_layers_in_training_and_inference(quick, plain_layers):
    used = set()
    handle = nn.modules.module.register_module_forward_pre_hook(lambda module, _: used.add(type(module)))
    with handle:
        result = train.run(**quick | {"epochs": 1}, plain_layers=plain_layers)
        assert (CpuConv in used) != plain_layers
        used.clear()
        val.run(weights=result.best, device="cpu", noplots=True, plain_layers=plain_layers)
        assert (nn.BatchNorm2d in used) == plain_layers
        used.clear()
        detect.run(weights=result.best, device="cpu", nosave=True, plain_layers=plain_layers)
        assert (nn.BatchNorm2d in used) == plain_layers
