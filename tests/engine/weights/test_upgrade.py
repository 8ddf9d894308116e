"""Checkpoints of earlier formats, and the steps that upgrade them."""

from pathlib import Path

import pytest

from yolov3.engine.weights.checkpoint import read_checkpoint
from yolov3.engine.weights.upgrade import FORMAT_VERSION, STEPS, add_hyp, add_option, rename_hyp, rename_option

FORMAT_1 = Path(__file__).parents[2] / "fixtures" / "format-1"


@pytest.mark.parametrize("name", ["best.pt", "last.pt"])
def test_a_checkpoint_of_format_1_is_read_as_todays(name):
    assert read_checkpoint(FORMAT_1 / name)["format_version"] == FORMAT_VERSION


def test_steps_rename_and_add_in_order(monkeypatch):
    steps = [
        rename_option("imgsz", "size"),
        rename_option("size", "side"),
        rename_option("seed", "random_seed"),
        rename_hyp("lr0", "lr"),
        add_option("new_option", "old behaviour"),
        add_hyp("new_hyp", 0),
        add_hyp("lr", 1),
    ]
    monkeypatch.setitem(STEPS, 2, [*STEPS[2], *steps])

    training = read_checkpoint(FORMAT_1 / "last.pt")["training"]
    assert training["options"]["side"] == training["typed"]["side"] == 64
    assert "imgsz" not in training["options"] and "lr0" not in training["hyp"]
    assert training["options"]["new_option"] == "old behaviour"
    assert (training["hyp"]["lr"], training["hyp"]["new_hyp"]) == (0.008, 0)
    assert read_checkpoint(FORMAT_1 / "best.pt")["run"]["random_seed"] == 0
