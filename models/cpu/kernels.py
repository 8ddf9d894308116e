"""torch's raw CPU kernels. They are private, so each has a test, and no other file in models/ names one.

The project's other private torch APIs are in utils/torch_private.py, which models/ may not import.
"""

import torch
from torch import Tensor, nn

_aten = torch.ops.aten


def scale_and_shift(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    """Return `x * scale + shift` along axis 1, with one rounding. `scale` and `shift` are fp32, whatever `x` is."""
    mean = torch.zeros_like(scale)
    variance = torch.ones_like(scale)
    output, _, _ = torch.native_batch_norm(x, scale, shift, mean, variance, training=False, momentum=0, eps=0)
    return output


def batch_statistics(x: Tensor) -> tuple[Tensor, Tensor]:
    """Return the fp32 mean and biased variance of each channel, which is axis 1."""
    # The results take the type of the running statistics, which a momentum of 0 leaves as they are.
    running = x.new_zeros(x.shape[1], dtype=torch.float32)
    return torch.batch_norm_update_stats(x, running, running, momentum=0)


def batch_norm(x: Tensor, norm: nn.BatchNorm2d) -> tuple[Tensor, Tensor, Tensor]:
    """Return the output in training, and the batch's mean and inverse standard deviation. Updates `norm`."""
    assert norm.momentum is not None
    return torch.native_batch_norm(
        x,
        norm.weight,
        norm.bias,
        norm.running_mean,
        norm.running_var,
        training=True,
        momentum=norm.momentum,
        eps=norm.eps,
    )


def batch_norm_backward(
    grad: Tensor,
    x: Tensor,
    weight: Tensor,
    mean: Tensor,
    inverse_std: Tensor,
    *,
    with_input: bool = True,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the gradients of `batch_norm`'s input, weight and bias. The first is computed only `with_input`."""
    return _aten.native_batch_norm_backward(
        grad,
        x,
        weight,
        running_mean=None,
        running_var=None,
        save_mean=mean,
        save_invstd=inverse_std,
        train=True,
        eps=0,
        output_mask=[with_input, True, True],
    )


def silu_backward_(grad: Tensor, x: Tensor) -> Tensor:
    """Overwrite SiLU's input `x` with its gradient, and return it."""
    return _aten.silu_backward.grad_input(grad, x, grad_input=x)


def max_pool_backward(grad: Tensor, indices: Tensor, pool: nn.MaxPool2d, out: Tensor) -> None:
    """Write the gradient of a max pool's input into `out`. The kernel reads only the shape of the input."""
    _aten.max_pool2d_with_indices_backward.grad_input(
        grad,
        out,
        pool.kernel_size,
        pool.stride,
        pool.padding,
        pool.dilation,
        pool.ceil_mode,
        indices,
        grad_input=out,
    )
