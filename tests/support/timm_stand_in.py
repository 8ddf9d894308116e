"""timm's networks with seeded random weights in place of the published ones, so that no test needs the network."""

import pytest
import torch
from torch import nn

timm = pytest.importorskip("timm")
create_model = timm.create_model


def published(name, **settings):
    """Return what stands in for a pretrained network. No two BatchNorms are alike, and some variances are tiny."""
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(1)
        network = create_model(name, pretrained=False, **settings)
        for module in network.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.running_var.copy_(10 ** torch.empty_like(module.running_var).uniform_(-5, 0))
                module.weight.copy_(module.running_var.sqrt() * 0.7)
                module.running_mean.normal_(0, 0.1)
                module.bias.normal_(0, 0.1)
    return network.eval()


def serve_stand_ins(monkeypatch):
    """Make timm give the stand-ins, and return the list of the names whose weights are asked for."""
    downloads = []

    def create(name, pretrained=False, **settings):
        if not pretrained:
            return create_model(name, pretrained=False, **settings)
        downloads.append(name)
        return published(name, **settings)

    monkeypatch.setattr(timm, "create_model", create)
    return downloads


def reference_maps(name, images, training=False):
    """Return the stand-in's maps by stride, for RGB in 0..1 that is normalised as timm's documentation says."""
    from torchvision.transforms.functional import normalize

    network = published(name, features_only=True).train(training)
    settings = timm.data.resolve_data_config(network.pretrained_cfg)
    maps = network(normalize(images, settings["mean"], settings["std"]))
    return dict(zip(network.feature_info.reduction(), maps, strict=True))
