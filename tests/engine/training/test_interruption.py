import os
import signal
from pathlib import Path

import pytest
from runs import assert_same_run, finish, posix_only, start, wait_until

from yolov3 import train


@pytest.mark.slow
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
