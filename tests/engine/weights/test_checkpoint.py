"""Our own checkpoints: what they leave out, and damaged ones."""

import shutil

import pytest
import torch

from yolov3 import InputError, Model
from yolov3.engine.weights.checkpoint import Weights, read_checkpoint, save_checkpoint, to_checkpoint
from yolov3.engine.weights.locate import read_weights

RUN = {"data": "/home/secret-client/data.yaml", "samples": ["/home/secret-client/a.jpg"], "epoch": 3}
TRAINING = {key: {} for key in ("options", "typed", "hyp", "position", "step")}


@pytest.fixture
def checkpoint(mini_cfg):
    return to_checkpoint(Weights(Model(mini_cfg), run=dict(RUN)))


def test_best_holds_no_path_but_finds_them_where_it_was_trained(checkpoint, tmp_path, monkeypatch):
    (tmp_path / "weights").mkdir()
    best = tmp_path / "weights" / "best.pt"
    save_checkpoint(checkpoint, best)
    save_checkpoint(checkpoint | {"training": TRAINING}, best.with_name("last.pt"))
    copy = shutil.copy(best, tmp_path / "copy.pt")
    assert b"secret-client" not in best.read_bytes()
    assert read_checkpoint(copy)["run"] == checkpoint["run"] == RUN

    monkeypatch.setenv("YOLOV3_CACHE", str(tmp_path / "another cache"))
    assert read_checkpoint(best)["run"] == RUN
    assert read_checkpoint(copy)["run"].keys() == {"epoch", "paths_hash"}


def test_another_runs_last_checkpoint_lends_no_paths(checkpoint, tmp_path, monkeypatch):
    (tmp_path / "a file").touch()
    monkeypatch.setenv("YOLOV3_CACHE", str(tmp_path / "a file"))  # nothing can be written there
    save_checkpoint(checkpoint, tmp_path / "best.pt")
    save_checkpoint(checkpoint | {"training": TRAINING, "run": {"data": "other.yaml"}}, tmp_path / "last.pt")
    assert "data" not in read_checkpoint(tmp_path / "best.pt")["run"]


@pytest.mark.parametrize("value", ["removed", None, "text", -1, [], [None], {}, {"a": 1}], ids=repr)
def test_any_edit_gives_a_model_or_a_message(checkpoint, tmp_path, value):
    refused = []
    for key in [*checkpoint, "training"]:
        edited = checkpoint | {"format_version": 1, key: value}
        if value == "removed":
            del edited[key]
        torch.save(edited, tmp_path / "edited.pt")
        try:
            assert len(read_weights(tmp_path / "edited.pt").model.names) == 3
        except InputError:
            refused.append(key)
    assert {"format", "format_version", "spec", "names", "state_dict"} <= set(refused)


def test_a_tensor_that_does_not_fit_is_named(checkpoint, tmp_path):
    checkpoint["state_dict"]["model.0.bn.bias"] = torch.zeros(2)
    save_checkpoint(checkpoint, tmp_path / "edited.pt")
    with pytest.raises(InputError, match=r"model\.0\.bn\.bias is \[2\], not \[8\]"):
        read_weights(tmp_path / "edited.pt")
