"""Running one side of a comparison as a process, with its seconds and peak memory. POSIX only."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]


class Run(NamedTuple):
    seconds: float
    megabytes: float  # the peak of the largest process
    output: str


@dataclass(frozen=True)
class Side:
    name: str  # ours, peer or ultralytics
    home: Path
    scratch: Path
    threads: int

    def python(self, *arguments: object, watch: Callable[[], object] | None = None) -> Run:
        """Run Python in this side's home. `watch` is called every 10 ms meanwhile."""
        env = {
            "PYTHONPATH": str(self.home),
            "OMP_NUM_THREADS": str(self.threads),
            "YOLOV3_CACHE": str(self.scratch / "cache"),
            "YOLO_OFFLINE": "1",
            "YOLO_AUTOINSTALL": "false",
        }
        command = [sys.executable, *map(str, arguments)]
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            started = time.perf_counter()
            process = subprocess.Popen(command, cwd=self.home, env=os.environ | env, stdout=log, stderr=log)
            while not (ended := os.wait4(process.pid, os.WNOHANG if watch else 0))[0]:
                watch()
                time.sleep(0.01)
            seconds, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(ended[1])
            log.seek(0)
            output = log.read()
        if process.returncode:
            sys.exit(f"{self.name} failed: {' '.join(command)}\n{output[-3000:]}")
        return Run(seconds, ended[2].ru_maxrss / 1024 ** (2 if sys.platform == "darwin" else 1), output)

    def work(self, name: str, watch: Callable[[], object] | None = None, /, **keywords: object) -> Run:
        """Run a function of workloads.py."""
        return self.python(
            ROOT / "benchmarks/workloads.py", self.name, name, json.dumps(keywords, default=str), watch=watch
        )

    def timed(self, name: str, **keywords: object) -> Run:
        """Run a work of workloads.py, and take the seconds of its call."""
        run = self.work(name, **keywords)
        return run._replace(seconds=float(run.output.split()[-1]))

    def script(self, name: str, *flags: object, watch: Callable[[], object] | None = None) -> Run:
        return self.work("script", watch, argv=[f"{name}.py", *map(str, flags)])
