from pathlib import Path

from yolov3 import train
from yolov3.engine.options.command import parse_flags
from yolov3.engine.options.train import TrainOptions
from yolov3.engine.training.relaunch import as_arguments


def test_each_run_of_one_torchrun_job_is_its_own(quick, monkeypatch):
    monkeypatch.setenv("TORCHELASTIC_ERROR_FILE", str(Path("attempt_0/0/error.json").absolute()))
    assert [train.run(**quick, seed=seed).folder.name for seed in (0, 1)] == ["exp", "exp2"]


def test_options_survive_the_command_line():
    keywords = {"data": "-a b.yaml", "batch_size": -1, "classes": ["red cell", "2"], "rect": True, "cache": True}
    options = TrainOptions.from_keywords(keywords | {"noval": False, "hyp": None})
    assert TrainOptions.from_keywords(parse_flags(TrainOptions, as_arguments(options))) == options
