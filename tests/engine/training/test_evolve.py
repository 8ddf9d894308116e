from pathlib import Path

import pytest
import yaml
from runs import Killed, at_batch, kill

from yolov3 import InputError, train
from yolov3.engine import runs as run_folders

pytest.importorskip("optuna")


def planned_trials():
    return yaml.safe_load(Path("runs/evolve/exp/opt.yaml").read_text())["evolve"]


def test_a_typed_number_of_trials_is_used_and_remembered(quick, monkeypatch):
    at_batch(monkeypatch, 0, kill)
    resume = {"resume": True}
    for options, trials in (
        (quick | {"evolve": 2}, 2),
        (resume | {"evolve": True}, 2),
        (resume | {"evolve": 300}, 300),
        (resume | {"evolve": 7, "skip_bad": True}, 7),
        (resume | {"evolve": True}, 7),
    ):
        with pytest.raises(Killed):
            train.run(**options)
        assert planned_trials() == trials


def test_a_search_that_is_alive_is_not_resumed(quick, monkeypatch):
    monkeypatch.setattr(run_folders, "LOCK_WAIT_SECONDS", 0)
    at_batch(monkeypatch, 0, lambda _: train.run(evolve=True, resume=True))
    with pytest.raises(InputError, match="still alive"):
        train.run(**quick, evolve=1)


def test_a_search_needs_no_symlinks_and_is_not_taken_for_a_run(quick, monkeypatch):
    def refuse(*_):
        raise OSError("A required privilege is not held by the client")

    monkeypatch.setattr("os.symlink", refuse)
    assert train.run(**quick | {"epochs": 1}, evolve=1).best.exists()
    for options in ({"resume": "runs/evolve/exp"}, quick | {"project": "runs/evolve", "exist_ok": True}):
        with pytest.raises(InputError, match="holds a search"):
            train.run(**options)


def test_a_search_resumed_from_another_folder_keeps_its_data(quick, monkeypatch, tmp_path):
    data = Path(quick["data"]).resolve()
    folder = tmp_path / "searches" / "exp"
    at_batch(monkeypatch, 0, kill)
    monkeypatch.chdir(data.parent)
    with pytest.raises(Killed):
        train.run(**quick | {"data": data.name, "project": folder.parent}, evolve=2)
    with pytest.raises(Killed):
        train.run(data=data.name, evolve=True, resume=folder)

    monkeypatch.chdir(tmp_path)
    Path(data.name).write_text("train: other")
    with pytest.raises(Killed):
        train.run(evolve=True, resume=folder)
    assert yaml.safe_load((folder / "trial" / "opt.yaml").read_text())["data"] == str(data)
    with pytest.raises(InputError, match="conflicts with the search"):
        train.run(data=data.name, evolve=True, resume=folder)


@pytest.mark.parametrize("name", ["best/mine.txt", "trial/mine.txt", "hyp_evolve.yaml"])
def test_a_search_replaces_nothing_that_it_finds(quick, name):
    file = Path("runs/evolve/exp", name)
    file.parent.mkdir(parents=True)
    file.write_text("mine")
    with pytest.raises(InputError, match="a search would replace"):
        train.run(**quick, evolve=1, exist_ok=True)
    assert file.read_text() == "mine"


def test_a_search_starts_from_the_weights_that_it_sets_aside(quick):
    options = quick | {"epochs": 1, "project": "runs/train", "exist_ok": True}
    train.run(**options)
    best = train.run(**options | {"weights": "best.pt"}, evolve=2).folder
    weights = yaml.safe_load((best / "opt.yaml").read_text())["weights"]
    assert Path(weights) == Path("runs/train/exp-previous/weights/best.pt").absolute()
