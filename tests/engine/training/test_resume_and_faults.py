import math
import os
import shutil
import signal
import sys
from pathlib import Path

import psutil
import pytest
import torch
from runs import assert_same_run, checkpoint, finish, start, wait_until

from yolov3 import InputError, load, read_dataset, train
from yolov3.data.hyp import Hyp
from yolov3.data.loading.image_cache import Images
from yolov3.data.loading.loader import Batch, BatchMaker
from yolov3.data.loading.sampling import Sampler
from yolov3.engine.training import trainer
from yolov3.engine.training.step import Step

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")
FIXTURES = Path(__file__).parents[2] / "fixtures"


class Killed(BaseException):
    """Stands for SIGKILL: the trainer gets no chance to save."""


def at_batch(monkeypatch, number, action):
    """Pass the run's `number`-th batch through `action`."""
    original = Step.__call__

    def call(self, batch, current, update):
        original(self, (action(batch) or batch) if current == number else batch, current, update)

    monkeypatch.setattr(Step, "__call__", call)


def kill(_=None):
    raise Killed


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


@posix_only
def test_sigkill_sigterm_and_ctrl_c_lose_nothing(quick):
    quick |= {"epochs": 12, "workers": 1}
    unbroken, results = train.run(**quick | {"workers": 0}, name="unbroken"), Path("runs/train/exp/results.csv")
    for lines, number in ((2, signal.SIGKILL), (4, signal.SIGTERM), (7, signal.SIGINT)):
        process = start({"resume": "runs/train/exp", "device": "cpu"} if results.exists() else quick)
        wait_until(lambda lines=lines: results.exists() and len(results.read_text().splitlines()) >= lines, process)
        os.killpg(process.pid, number)
        code, output = finish(process)
        if number != signal.SIGKILL:
            assert code == 128 + number and "--resume" in output and "Traceback" not in output
    train.run(resume="runs/train/exp/weights/last.pt", device="cpu")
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


def test_each_run_of_one_torchrun_job_is_its_own(quick, monkeypatch):
    monkeypatch.setenv("TORCHELASTIC_ERROR_FILE", str(Path("attempt_0/0/error.json").absolute()))
    assert [train.run(**quick, seed=seed).folder.name for seed in (0, 1)] == ["exp", "exp2"]


def test_workers_without_shared_memory_say_so(quick, monkeypatch):
    def refuse(self):
        raise RuntimeError("No space left on device")

    monkeypatch.setattr(torch.Tensor, "share_memory_", refuse)
    dataset = read_dataset(quick["data"])
    answer = BatchMaker(Images(dataset, 64), Hyp())[next(Sampler(dataset, 4, 64, 32).pools(0))]
    assert isinstance(answer, InputError) and "--shm-size" in str(answer)


def test_one_nan_batch_is_skipped(quick, monkeypatch, capsys):
    at_batch(monkeypatch, 3, lambda batch: Batch(batch.images * math.nan, batch.targets))
    result = train.run(**quick)
    assert "NaN" in capsys.readouterr().err and "nan" not in (result.folder / "results.csv").read_text()
    assert all(tensor.isfinite().all() for tensor in checkpoint(result.folder)["state_dict"].values())


def test_a_run_of_nan_batches_stops_with_advice(quick, monkeypatch):
    for number in range(6, 12):
        at_batch(monkeypatch, number, lambda batch: Batch(batch.images * math.nan, batch.targets))
    with pytest.raises(InputError, match=r"diverged.*lr0"):
        train.run(**quick)
    saved = checkpoint("runs/train/exp")
    assert saved["run"]["epoch"] == 0 and all(t.isfinite().all() for t in saved["training"]["step"]["model"].values())


@posix_only
def test_a_full_disk_leaves_the_previous_checkpoint(quick):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        with pytest.raises(OSError, match=r"File too large.*\.pt"):
            train.run(lambda _: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1])), **quick)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert checkpoint("runs/train/exp")["run"]["epoch"] == 0
    assert sorted(os.listdir("runs/train/exp/weights")) == ["best.pt", "last.pt"]


@pytest.mark.parametrize("workers", [0, 1])
def test_an_image_deleted_in_mid_run_is_named(quick, workers):
    folder = Path(shutil.copytree(quick["data"].parent, "data"))
    with pytest.raises(InputError, match=r"^\S*0003\.png"):
        changes = {"data": folder / "data.yaml", "epochs": 9, "workers": workers}
        train.run(lambda _: (folder / "images/train/0003.png").unlink(missing_ok=True), **quick | changes)
    assert checkpoint("runs/train/exp")["run"]["epoch"] >= 0


@posix_only
def test_a_killed_loader_worker_is_named(quick):
    process = start(quick | {"epochs": 500, "workers": 1})
    wait_until(Path("runs/train/exp/results.csv").exists, process)
    for worker in psutil.Process(process.pid).children():
        worker.kill()
    code, output = finish(process)
    assert code == 1 and "loader worker died" in output and "Traceback" not in output
    assert checkpoint("runs/train/exp")["run"]["epoch"] >= 0


def test_out_of_memory_names_the_flags(quick, monkeypatch):
    def exhaust(_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    at_batch(monkeypatch, 0, exhaust)
    with pytest.raises(InputError, match=r"--batch-size.*--img"):
        train.run(**quick)


def test_a_checkpoint_of_format_1_opens_and_resumes(quick):
    """Keep the fixture as it is: every later release must pass this."""
    shutil.copytree(FIXTURES / "format-1", "run/weights")
    recorded = torch.load(FIXTURES / "format-1" / "last.pt", weights_only=True)
    model = load("run/weights/last.pt", device="cpu", amp="off")
    assert recorded["format_version"] == 1 and list(model.names.values()) == ["circle", "square", "triangle"]
    result = train.run(resume="run", data=quick["data"], epochs=3, device="cpu")
    history = checkpoint(result.folder)["training"]["position"]["history"]
    assert history[:2] == recorded["training"]["position"]["history"] and len(history) == 3


def test_a_checkpoint_of_a_later_format_asks_for_an_upgrade(tmp_path):
    torch.save({"format": "yolov3", "format_version": 99}, tmp_path / "new.pt")
    with pytest.raises(InputError, match=r"version 99.*upgrade"):
        load(tmp_path / "new.pt")
