import pytest
import torch
from torch import nn

from yolov3 import Model
from yolov3.engine.backends.pytorch import for_inference
from yolov3.models.cpu.winograd import WinogradConv, WinogradFunction, suits_winograd, winograd_is_faster


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 2, 3), (1, 13, 13), (3, 6, 7), (5, 60, 61)])
@pytest.mark.parametrize("bias", [True, False])
@torch.no_grad()
def test_it_equals_a_convolution(shape, bias):
    torch.manual_seed(0)
    conv, x = nn.Conv2d(6, 40, 3, padding=1, bias=bias), torch.randn(shape[0], 6, *shape[1:])
    found = WinogradConv(conv, torch.float32)(x)
    torch.testing.assert_close(found, conv(x))
    assert found.is_contiguous(memory_format=torch.channels_last)
    in_bf16 = WinogradConv(conv, torch.bfloat16)(x.bfloat16())
    torch.testing.assert_close(in_bf16.float(), conv(x), atol=0.04, rtol=0.01)


def test_the_bf16_weight_gradient_is_no_worse_for_a_batch_of_many_parts():
    torch.manual_seed(0)
    images, weight = torch.randn(48, 4, 80, 80), torch.randn(4, 4, 3, 3, requires_grad=True)
    upstream = torch.randn_like(images)
    (expected,) = torch.autograd.grad(nn.functional.conv2d(images, weight, padding=1), weight, upstream)
    (found,) = torch.autograd.grad(WinogradFunction.apply(images.bfloat16(), weight), weight, upstream.bfloat16())
    assert (found - expected).norm() < 0.01 * expected.norm()


def test_only_plain_wide_convolutions_suit_it():
    with torch.device("meta"):
        assert suits_winograd(nn.Conv2d(128, 256, 3, 1, 1))
        for arguments in [(64, 128, 3, 1, 1), (128, 256, 3, 2, 1), (128, 256, 3, 1, 0), (128, 256, 3, 1, 1, 1, 2)]:
            assert not suits_winograd(nn.Conv2d(*arguments))


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 6, 8), (3, 7, 5), (5, 64, 65)])
def test_gradients_are_those_of_conv2d(shape):
    torch.manual_seed(0)
    batch, height, width = shape
    inputs = torch.randn(batch, 4, height, width, requires_grad=True), torch.randn(6, 4, 3, 3, requires_grad=True)
    found, expected = WinogradFunction.apply(*inputs), nn.functional.conv2d(*inputs, padding=1)
    upstream = torch.randn_like(expected)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
    gradients = (torch.autograd.grad(output, inputs, upstream) for output in (found, expected))
    torch.testing.assert_close(*gradients, atol=2e-3, rtol=1e-4)


@torch.no_grad()
def test_fp32_inference_takes_the_winograd_branch_and_equals_the_plain_model():
    cpu = torch.device("cpu")
    if not winograd_is_faster(cpu, torch.float32):
        pytest.skip("this CPU does not use Winograd's algorithm")
    torch.manual_seed(0)
    rows = [[-1, 1, "Conv", [128, 3, 2]], [-1, 2, "Conv", [128, 3]]]
    model = Model({"nc": 2, "anchors": 1, "backbone": rows, "head": [[[1], 1, "Detect", []]]}).eval()
    fast, images = for_inference(model, cpu, torch.float32), torch.rand(2, 3, 14, 20)
    assert str(fast).count("WinogradConv(128, 128, dtype=torch.float32)") == 2
    torch.testing.assert_close(fast.features(images), model.features(images), rtol=1e-4, atol=1e-6)
