import os
import subprocess
import sys

import pytest
from runs import ROOT, posix_only

JOB = """
import multiprocessing, sys
from contextlib import nullcontext
from yolov3.utils.console import log, own_console, progress

as_command = sys.argv[1] == "command"
with own_console() if as_command else nullcontext():
    if as_command:
        print("from another package")
    for _ in progress(range(3), delay=0, mininterval=0):
        log.info("a message")
        log.warning("a warning")
    worker = multiprocessing.get_context("fork").Process()
    worker.start()
    worker.join()
    with open("result.txt", "w") as result:
        result.write("done")
"""


@posix_only
@pytest.mark.parametrize("caller", ["command", "library"])
@pytest.mark.parametrize("redirection", ["", ">&- 2>&-", ">/dev/full 2>/dev/full"], ids=["pipe", "closed", "full"])
def test_a_job_outlives_its_console(tmp_path, caller, redirection):
    if "/dev/full" in redirection and not os.path.exists("/dev/full"):
        pytest.skip("needs /dev/full")
    reader, writer = os.pipe()
    os.close(reader)
    command = ["sh", "-c", f'"$@" {redirection}', "sh", sys.executable, "-c", JOB, caller]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    code = subprocess.call(command, stdout=writer, stderr=writer, cwd=tmp_path, env=environment)
    os.close(writer)
    assert code == 0
    assert (tmp_path / "result.txt").read_text() == "done"
