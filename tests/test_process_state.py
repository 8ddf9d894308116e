"""Library calls leave the process as they found it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_no_call_changes_its_host_process(shapes, mini_cfg, tmp_path):
    """In a fresh process, because other tests have already made the first imports and calls in this one."""
    command = [sys.executable, "-m", "process_state", shapes, mini_cfg]
    (tmp_path / "yolov3").symlink_to(ROOT)
    env = os.environ | {"PYTHONPATH": str(ROOT / "tests/support")}
    result = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    changed = json.loads((tmp_path / "changed.json").read_text())
    assert changed == {call: [] for call in ("check", "train", "val", "detect", "load", "export")}
