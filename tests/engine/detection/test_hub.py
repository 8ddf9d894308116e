import subprocess
import sys
from pathlib import Path

import pytest
import torch
from colour_finder import (
    RED,
    save_colour_finder,
    save_scene,
)

from yolov3 import InputError, Model
from yolov3.engine.weights.checkpoint import Weights, save_checkpoint, to_checkpoint

ROOT = Path(__file__).parents[3]


@pytest.mark.slow
def test_hub_works_inside_a_project_with_its_own_utils_and_models(tmp_path):
    for package in ("utils", "models", "data", "engine"):
        (tmp_path / package).mkdir()
        (tmp_path / package / "__init__.py").write_text("OWN = True")
    save_colour_finder(tmp_path / "best.pt")
    save_scene(tmp_path / "a.png", (1, 0, RED))
    script = f"""
import torch, utils, models
model = torch.hub.load({str(ROOT)!r}, "custom", path="best.pt", source="local")
results = model("a.png")
results.render()
import data, engine
assert utils.OWN and models.OWN and data.OWN and engine.OWN
print(results.xyxy[0][0, :4].tolist())
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.strip() == "[32.0, 0.0, 64.0, 32.0]", done.stderr


def test_hub_models_by_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trained = Model("yolov3-slim.yaml", nc=80)
    save_checkpoint(to_checkpoint(Weights(trained)), tmp_path / "yolov3-tiny.pt")  # present, so it is not downloaded

    def hub(**options):
        return torch.hub.load(str(ROOT), "yolov3_tiny", source="local", device="cpu", **options)

    assert len(hub().names) == 80
    assert hub(autoshape=False)(torch.zeros(1, 3, 32, 32))[0].shape == (1, 63, 85)
    refitted = hub(classes=2, channels=4, autoshape=False)
    assert refitted(torch.zeros(2, 4, 32, 32))[0].shape[-1] == 7
    assert torch.equal(refitted.model[1].conv.weight, trained.model[1].conv.weight)
    assert sum(p.numel() for p in hub(pretrained=False, autoshape=False).parameters()) == 8_852_366
    with pytest.raises(InputError, match="autoshape=False"):
        hub(channels=4)
