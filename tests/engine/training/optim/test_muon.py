import pytest
import torch

from yolov3.engine.training.optim.muon import Muon, orthogonalise


@pytest.mark.parametrize("shape", [(16, 8, 3, 3), (32, 8, 1, 1), (256, 32, 3, 3)])
def test_muon_steps_along_the_gradients_polar_factor(shape):
    torch.manual_seed(0)
    weight = torch.zeros(shape).to(memory_format=torch.channels_last).requires_grad_()
    weight.grad = torch.randn_like(weight)
    u, _, v = torch.linalg.svd(weight.grad.flatten(1)[:128], full_matrices=False)
    Muon([weight], 1.0, 0.9, 0.0, torch.float32).step()
    assert torch.cosine_similarity(weight.flatten(1)[:128].flatten(), -(u @ v).flatten(), 0) > 0.95
    assert weight.square().mean().sqrt().item() == pytest.approx(0.2, rel=0.25)


def test_orthogonalising_keeps_the_singular_vectors_and_evens_their_values():
    torch.manual_seed(0)
    u, _, v = torch.linalg.svd(torch.randn(32, 80), full_matrices=False)
    in_their_basis = u.T @ orthogonalise((u * torch.logspace(0, -1.8, 32) @ v)[None])[0] @ v.T
    values = in_their_basis.diagonal()
    torch.testing.assert_close(in_their_basis, values.diag(), atol=1e-3, rtol=0)
    assert 0.59 < values.min() < values.max() < 1.41
