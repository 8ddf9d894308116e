"""Models pickled as ultralytics/yolov3 saves them, with classes that exist only while the file is written."""

import sys
from pathlib import PureWindowsPath
from types import ModuleType
from unittest import mock

import torch
from torch import nn

MODULES = {name: ModuleType(name) for name in ("models", "models.common", "models.yolo", "pathlib")}


def foreign(name, base=nn.Module):
    """Return a class that pickles under another project's name."""
    module, _, title = name.rpartition(".")
    made = type(title, (base,), {"__module__": module})
    setattr(MODULES[module], title, made)
    return made


Conv, Focus = foreign("models.common.Conv"), foreign("models.common.Focus")
Detect, Detector = foreign("models.yolo.Detect"), foreign("models.yolo.Model")
AutoShape = foreign("models.common.AutoShape")
WindowsPath = foreign("pathlib.WindowsPath", PureWindowsPath)
IMAGES = torch.rand(1, 3, 16, 24, generator=torch.Generator().manual_seed(0))


def pickled_model(activation=nn.SiLU, seed=0):
    torch.manual_seed(seed)
    unit, head, model = Conv(), Detect(), Detector()
    unit.conv, unit.bn, unit.act = nn.Conv2d(3, 8, 3, 8, 1, bias=False), nn.BatchNorm2d(8, 1e-3), activation()
    unit.bn.running_mean.normal_()
    head.nc, head.stride, head.m = 2, torch.tensor([8.0]), nn.ModuleList([nn.Conv2d(8, 7, 1)])
    head.register_buffer("anchors", torch.tensor([[[2.0, 3.0]]]))
    head.register_buffer("anchor_grid", torch.ones(1, 1, 1, 1, 1, 2))
    head.grid = [torch.ones(1, 1, 2, 3, 2)]
    model.model, model.names = nn.Sequential(unit, head), {0: "cat", 1: "dog"}
    rows = {"backbone": [[-1, 1, "Conv", [8, 3, 8]]], "head": [[[0], 1, "Detect", ["nc", "anchors"]]]}
    model.yaml = {"nc": 2, "anchors": 3, "ch": 3, "a_forks_own_key": 1} | rows
    return model.half().eval()


def by_hand(model):
    unit, head = model.float().model
    t = head.m[0](unit.act(unit.bn(unit.conv(IMAGES)))).sigmoid()[0].flatten(1).T
    cells = torch.tensor([[x, y] for y in range(2) for x in range(3)])
    sizes = (2 * t[:, 2:4]) ** 2 * torch.tensor([16, 24])
    return torch.cat([(2 * t[:, :2] - 0.5 + cells) * 8, sizes, t[:, 4:]], 1)[None]


def save(content, path):
    with mock.patch.dict(sys.modules, MODULES):
        torch.save(content, str(path))
    return path
