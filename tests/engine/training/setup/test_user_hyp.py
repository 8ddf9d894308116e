import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from runs import ROOT, checkpoint

from yolov3 import InputError, train
from yolov3.data.hyp import Hyp
from yolov3.engine.options.command import parse_flags
from yolov3.engine.options.train import TrainOptions
from yolov3.engine.training.relaunch import as_arguments
from yolov3.engine.training.setup.recipe import Job, Start, choose_hyp
from yolov3.engine.training.setup.user_hyp import UserHyp


def chosen(hyp=None, **flags):
    options = TrainOptions(hyp=hyp, **flags)
    return choose_hyp(options, UserHyp.of(options), Job(500, 100, 16, Start.SCRATCH))


def test_values_change_only_themselves():
    expected = replace(chosen(), fliplr=0, lr0=0.002)
    assert expected.optimizer == "Muon"
    assert chosen({"fliplr": 0, "lr0": np.float64(0.002)}) == chosen(["lr0=2e-3", "fliplr=0"]) == expected
    assert chosen({}) == chosen("") == chosen()
    assert chosen("optimizer=SGD") == Hyp()


def test_values_go_over_a_file(tmp_path, monkeypatch):
    assert chosen(["lr0=0.002", "hyp.scratch-low.yaml"]) == Hyp(lr0=0.002)
    monkeypatch.chdir(tmp_path)
    Path("mixup=0.3.yaml").write_text("mixup: 0.3\nscale: 0.1")
    assert chosen([Path("mixup=0.3.yaml"), {"lr0": 0.002, "scale": 0}]) == replace(
        chosen(), mixup=0.3, lr0=0.002, scale=0
    )


def test_a_whole_file_as_a_dict_means_what_the_file_does():
    loaded = yaml.safe_load((ROOT / "data/hyps/hyp.scratch-high.yaml").read_text())
    assert chosen(loaded) == chosen("hyp.scratch-high.yaml")


@pytest.mark.parametrize("weights", [2, [1, 1e-5], {"no": 2, "a: b, 'c'": 3, "1": 4, 0: 5}])
def test_class_weights_reach_other_ranks_as_they_were_given(weights):
    options = TrainOptions.from_keywords({"hyp": ["hyp.scratch-low.yaml", {"cls_pw": weights}]})
    assert chosen(**parse_flags(TrainOptions, as_arguments(options))) == Hyp(cls_pw=weights)


def test_only_typed_values_count_as_chosen_beside_a_bundled_file():
    assert UserHyp.of(TrainOptions(hyp=["hyp.scratch-low.yaml", "fliplr=0.5"])).chosen_keys == {"fliplr"}


@pytest.mark.parametrize(
    ("hyp", "message"),
    [
        ("flip_lr=0", "Did you mean 'fliplr'"),
        ({"fliplr": 2}, "0 to 1"),
        ({"fliplr": None}, "a number"),
        ("lr0=0.1,fliplr=0", "a number"),
        (["lr0", "0.002"], "key=value"),
        ("cls_pw=[1,", "in quotes"),
        ("optimizer=SGD", "contradicts"),
    ],
)
def test_mistakes(hyp, message):
    with pytest.raises(InputError, match=message):
        chosen(hyp, optimizer="Adam")


def test_a_resumed_run_keeps_its_values(quick):
    folder = train.run(**quick | {"epochs": 1}, hyp={"lr0": 0.002, "fliplr": 0}).folder
    with pytest.raises(InputError, match="conflicts"):
        train.run(resume=folder, epochs=2, hyp={"lr0": 0.001, "fliplr": 0})
    train.main(["--resume", str(folder), "--epochs", "2", "--hyp", "lr0=2e-3", "fliplr=0"])
    saved = checkpoint(folder)
    assert saved["run"]["epoch"] == 1
    assert [saved["training"]["hyp"][key] for key in ("lr0", "fliplr", "optimizer")] == [0.002, 0, "Muon"]


@pytest.mark.slow
def test_a_search_leaves_the_given_values_alone(quick):
    pytest.importorskip("optuna")
    train.run(**quick | {"epochs": 1}, evolve=1, hyp={"lr0": 0.002, "fliplr": 0})
    train.run(evolve=2, resume=True)
    search = Path("runs/evolve/exp")
    tried = yaml.safe_load((search / "hyp_trial.yaml").read_text())
    assert (tried["lr0"], tried["fliplr"], tried["optimizer"]) == (0.002, 0, "Muon")
    _, second = csv.DictReader((search / "evolve.csv").read_text().splitlines())
    assert second["box"] and not second["lr0"]
