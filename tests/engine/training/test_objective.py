import csv
import re

import pytest
import torch
from runs import checkpoint

from yolov3 import ComputeLoss, Model, train
from yolov3.engine.training import launch
from yolov3.engine.training.objective import Criterion


class QuietLogits:
    names = ("quiet",)

    def __call__(self, forward):
        return {"quiet": forward.objectness[0].float().square().mean()}


def test_a_new_objective_is_trained_validated_and_reported_under_its_name(quick, monkeypatch, caplog):
    plain = train.run(**quick)
    prepare = launch.prepare

    def with_objective(*arguments):
        setup = prepare(*arguments)
        setup.objectives.append(QuietLogits())
        return setup

    monkeypatch.setattr(launch, "prepare", with_objective)
    result = train.run(**quick)
    first, last = csv.DictReader((result.folder / "results.csv").read_text().splitlines())
    assert 0 < float(last["train/quiet_loss"]) < float(first["train/quiet_loss"])
    assert float(last["val/quiet_loss"]) > 0
    assert re.search(r"cls \S+  quiet \d", caplog.text)
    weights = [checkpoint(run.folder)["state_dict"]["model.0.conv.weight"] for run in (plain, result)]
    assert not torch.equal(*weights)


def test_two_terms_cannot_share_a_name(mini_cfg):
    with pytest.raises(ValueError, match="name of its own"):
        Criterion(ComputeLoss(Model(mini_cfg)), [QuietLogits(), QuietLogits()])
