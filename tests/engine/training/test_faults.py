import math
import os
import shutil
from pathlib import Path

import psutil
import pytest
import torch
from runs import at_batch, checkpoint, finish, posix_only, start, wait_until

from yolov3 import InputError, read_dataset, train
from yolov3.data.hyp import Hyp
from yolov3.data.loading.image_cache import Images
from yolov3.data.loading.loader import Batch, BatchMaker
from yolov3.data.loading.sampling import Sampler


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


@pytest.mark.slow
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
