"""Each of torch's raw kernels against its public equivalent, so that a release that changes one is noticed."""

from copy import deepcopy

import torch
from torch import nn
from torch.nn import functional

from yolov3.models.cpu import kernels


def features(seed=0):
    return torch.randn(2, 3, 4, 6, generator=torch.Generator().manual_seed(seed))


def test_scale_and_shift_keeps_the_precision_of_its_input():
    x = features().bfloat16()
    scale, shift = torch.tensor([1.0, 2.0, 3.0]), torch.tensor([0.1, 0.2, 0.3])
    expected = x.float() * scale[:, None, None] + shift[:, None, None]
    torch.testing.assert_close(kernels.scale_and_shift(x, scale, shift), expected.bfloat16())


def test_batch_statistics_are_fp32_and_biased():
    x = features().bfloat16()
    variance, mean = torch.var_mean(x.float(), (0, 2, 3), correction=0)
    torch.testing.assert_close(kernels.batch_statistics(x), (mean, variance))


def test_batch_norm_and_its_gradients():
    x, grad = features().requires_grad_(), features(1)
    public = nn.BatchNorm2d(3)
    raw = deepcopy(public)
    expected = public(x)
    with torch.no_grad():
        output, mean, inverse_std = kernels.batch_norm(x, raw)
        gradients = kernels.batch_norm_backward(grad, x, raw.weight, mean, inverse_std)
    torch.testing.assert_close((output, raw.running_var), (expected, public.running_var))
    torch.testing.assert_close(gradients, torch.autograd.grad(expected, (x, public.weight, public.bias), grad))


def test_silu_backward_works_in_place():
    x, grad = features().requires_grad_(), features(1)
    (expected,) = torch.autograd.grad(functional.silu(x), x, grad)
    overwritten = features()
    kernels.silu_backward_(grad, overwritten)
    torch.testing.assert_close(overwritten, expected)


def test_max_pool_backward_needs_no_input():
    x, grad = features().requires_grad_(), features(1)
    pool = nn.MaxPool2d(3, 1, 1, return_indices=True)
    output, indices = pool(x)
    found = torch.full(x.shape, torch.nan)
    kernels.max_pool_backward(grad, indices, pool, found)
    torch.testing.assert_close(found, torch.autograd.grad(output, x, grad)[0])
