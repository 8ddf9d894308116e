import shutil
from pathlib import Path

import pytest
import torch
from runs import Killed, assert_same_run, at_batch, checkpoint, kill

from yolov3 import InputError, load, train
from yolov3.engine.training import trainer
from yolov3.engine.weights.upgrade import FORMAT_VERSION

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.mark.slow
@pytest.mark.parametrize(
    "recipe", [{}, {"optimizer": "SGD", "amp": "fp16", "multi_scale": True, "image_weights": True}]
)
def test_a_run_killed_at_every_turn_ends_like_an_unbroken_one(quick, monkeypatch, recipe):
    """Die just after each file is written, with last.pt written at every step."""
    Path("pairs.yaml").write_text("nominal_batch: 8")
    quick |= recipe | {"hyp": "pairs.yaml"}
    unbroken = train.run(**quick, name="unbroken")
    monkeypatch.setattr(trainer, "SAVE_SECONDS", 0)
    replace, written = Path.replace, []

    def replace_and_die(self, target):
        replace(self, target)
        written.append(target.name)
        if target.suffix == ".pt" and written.count("best.pt") % 2 + (target.name == "last.pt"):
            kill()

    monkeypatch.setattr(Path, "replace", replace_and_die)
    for attempt in range(40):
        try:
            train.run(**({"resume": True, "workers": attempt % 2, "device": "cpu"} if attempt else quick))
            break
        except Killed:
            continue
    assert attempt > 6
    assert_same_run(unbroken.folder, "runs/train/exp")


def test_a_moved_finished_run_extends_and_refuses_conflicts(quick):
    shutil.move(train.run(**quick).folder, "moved")
    before = Path("moved/results.csv").read_text()
    for change in ({"batch_size": 8}, {"optimizer": "SGD"}, {"epochs": 1}, {"name": "other"}):
        with pytest.raises(InputError, match="--" + next(iter(change)).replace("_", "-")):
            train.run(resume="moved", **change)
    with pytest.raises(InputError, match="weights only"):
        train.run(resume="moved/weights/best.pt")
    train.run(**quick, resume="moved")
    assert Path("moved/results.csv").read_text() == before
    data = shutil.copytree(quick["data"].parent, "data") + "/data.yaml"
    train.run(resume="moved", epochs=4, data=data, device="cpu")
    after = Path("moved/results.csv").read_text()
    assert after.startswith(before) and [line[0] for line in after.splitlines()[1:]] == list("0123")


def test_a_last_pt_taken_out_of_its_run_continues_in_a_new_folder(quick):
    first = train.run(**quick)
    Path("weights").mkdir()
    shutil.copy(first.last, "weights")
    second = train.run(resume="weights/last.pt", device="cpu")
    assert second.folder == Path("runs/train/exp2") and second.metrics == checkpoint(first.folder)["run"]["metrics"]


def test_an_older_copy_of_last_pt_overwrites_nothing(quick):
    first = train.run(**quick)
    before = first.last.read_bytes()
    copy = shutil.copy(first.last, first.last.with_name("backup.pt"))
    assert train.run(resume=copy, epochs=3, name="again", device="cpu").folder == Path("runs/train/again")
    assert first.last.read_bytes() == before


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_checkpoint_of_each_format_opens_and_resumes(quick, version):
    """Keep the fixtures as they are: every later release must pass this."""
    shutil.copytree(FIXTURES / f"format-{version}", "run/weights")
    recorded = torch.load("run/weights/last.pt", weights_only=True)
    assert recorded["format_version"] == version
    for name in ("best.pt", "last.pt"):
        model = load(f"run/weights/{name}", device="cpu", amp="off")
        assert list(model.names.values()) == ["circle", "square", "triangle"]
    result = train.run(resume="run", data=quick["data"], epochs=3, device="cpu")
    history = checkpoint(result.folder)["training"]["position"]["history"]
    assert history[:2] == recorded["training"]["position"]["history"] and len(history) == 3


def test_a_checkpoint_of_a_later_format_asks_for_an_upgrade(tmp_path):
    torch.save({"format": "yolov3", "format_version": 99}, tmp_path / "new.pt")
    with pytest.raises(InputError, match=r"version 99.*upgrade"):
        load(tmp_path / "new.pt")


@pytest.mark.parametrize("place", ["data", "moved"])
def test_resume_takes_the_skip_bad_that_it_advises(quick, place):
    shutil.copytree(quick["data"].parent, "data")
    train.run(**quick | {"data": "data/data.yaml", "epochs": 1})
    folder = Path("data").rename(place)
    resume = {"resume": True, "epochs": 2, "device": "cpu", "data": folder / "data.yaml"}
    (folder / "images/train/0003.png").write_text("damaged")
    with pytest.raises(InputError, match="--skip-bad") as error:
        train.run(**resume)
    assert "cannot change" not in str(error.value)
    result = train.run(**resume, skip_bad=True, amp="off", cache=True)
    run = checkpoint(result.folder)["run"]
    assert run["epoch"] == 1 and run["skip_bad"]


def test_advice_that_resume_would_refuse_leads_to_a_new_run(quick, monkeypatch):
    def exhaust(_):
        raise MemoryError

    train.run(**quick | {"epochs": 1})
    at_batch(monkeypatch, 6, exhaust)
    with pytest.raises(InputError, match=r"--batch-size and --imgsz cannot change.*--weights \S+last\.pt"):
        train.run(resume=True, epochs=2, device="cpu")


def test_after_the_validation_labels_change_new_epochs_do_not_compete_with_the_old_score(quick):
    folder = Path(shutil.copytree(quick["data"].parent, "data"))
    first = train.run(**quick | {"data": folder / "data.yaml", "epochs": 3})
    assert first.metrics["ap50"] > 0
    for labels in (folder / "labels/val").iterdir():
        labels.write_text("0 0.5 0.5 0.02 0.9")  # nothing like it is detected, so every epoch now ties at 0
    train.run(resume=True, epochs=4, device="cpu")
    assert checkpoint(first.folder, "best.pt")["run"]["epoch"] == 3
