import logging
import os
import signal
import sys
from pathlib import Path

import pytest
import torch
from runs import Killed, at_batch, kill

from yolov3 import InputError, train
from yolov3.engine import runs as run_folders


def process_state():
    return {
        "random": torch.get_rng_state().tolist(),
        "environment": dict(os.environ),
        "handlers": [signal.getsignal(number) for number in signal.Signals],
        "excepthook": sys.excepthook,
        "levels": [logging.getLogger(name).level for name in ("yolov3", "optuna")],
        "cudnn": torch.backends.cudnn.benchmark,
        "threads": torch.get_num_threads(),
    }


def test_a_run_leaves_the_process_as_it_found_it_also_after_an_error(quick):
    quick |= {"epochs": 1}
    train.run(**quick)  # packages that load on first use may set things up
    torch.manual_seed(123)
    before = process_state()
    train.run(**quick)
    assert process_state() == before
    with pytest.raises(Killed):
        train.run(kill, **quick)
    assert process_state() == before


def test_a_search_leaves_optunas_verbosity(quick):
    optuna = pytest.importorskip("optuna")
    optuna.logging.set_verbosity(optuna.logging.INFO)
    train.run(**quick | {"epochs": 1}, evolve=1)
    assert optuna.logging.get_verbosity() == optuna.logging.INFO


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_a_run_that_is_alive_keeps_its_folder_to_itself(quick, monkeypatch):
    monkeypatch.setattr(run_folders, "LOCK_WAIT_SECONDS", 0)
    refused = []

    def intrude(_):
        for options in ({"resume": True}, {"resume": "runs/train/exp/weights/last.pt"}, quick | {"exist_ok": True}):
            with pytest.raises(InputError, match="still alive") as error:
                train.run(**options)
            refused.append(error)

    train.run(intrude, **quick | {"epochs": 1})
    assert len(refused) == 3 and os.listdir("runs/train") == ["exp"]
    assert train.run(resume=True, epochs=2, device="cpu").metrics


@pytest.mark.slow
def test_exist_ok_moves_every_file_of_the_earlier_run_aside(quick, monkeypatch):
    folder = train.run(**quick | {"noplots": False, "save_period": 1}).folder
    (folder / "weights/best.onnx").write_text("an export")
    earlier = contents(folder)
    (folder / "notes.txt").write_text("the user's own")
    at_batch(monkeypatch, 1, kill)
    for _ in range(2):
        with pytest.raises(Killed):
            train.run(**quick, exist_ok=True)
    assert contents("runs/train/exp-previous") == earlier
    assert not contents(folder).items() & earlier.items() - {("hyp.yaml", earlier["hyp.yaml"])}
    assert os.listdir(folder / "weights") == ["last.pt"] and (folder / "notes.txt").exists()
    assert Path("runs/train/exp-previous2/weights/last.pt").exists()
