import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from yolov3.data.sources.ultralytics_adapter import Tracker

pytest.importorskip("lap")


def test_ids_follow_moving_boxes_in_two_sequences_at_once():
    generator, trackers = np.random.default_rng(0), [Tracker()]
    seen = {}
    for frame in range(12):
        if frame == 3:
            trackers.append(Tracker())
        for which, tracker in enumerate(trackers):
            lanes = generator.permutation(min(frame + 1, 6))  # objects keep arriving, and rows come in any order
            rows = np.array([[5 * frame, 50 * lane, 5 * frame + 40, 50 * lane + 40, 0.2, frame % 2] for lane in lanes])
            for lane, number in zip(lanes, tracker.update(rows.astype(np.float32), (480, 640)), strict=True):
                seen.setdefault((which, lane), set()).add(number)
    for which in range(2):
        assert sorted(tuple(seen[which, lane] - {-1}) for lane in range(6)) == [(n,) for n in range(1, 7)]
    assert trackers[0].update(np.zeros((0, 6), np.float32), (480, 640)).shape == (0,)


@pytest.mark.slow
def test_the_import_changes_nothing_and_stays_offline(tmp_path):
    script = """
import os, sys, warnings, cv2, numpy, torch, PIL.Image
from yolov3.data.sources.ultralytics_adapter import Tracker

def refuse(event, _):
    if event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.connect"):
        os._exit(3)

def state():
    printed = str(torch.tensor([1 / 3] * 50)), str(numpy.array([1 / 3] * 50))
    return dict(os.environ), torch.save, PIL.Image.open, cv2.getNumThreads(), list(warnings.filters), printed

sys.addaudithook(refuse)
cv2.setNumThreads(3)
before = state()
tracker = Tracker()
assert "ultralytics" in sys.modules and state() == before
assert tracker.update(numpy.array([[0, 0, 9, 9, 0.5, 0]], "float32"), (9, 9)).tolist() == [1]
"""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("YOLO_", "OMP_", "XDG_"))}
    root = Path(__file__).parents[3]
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=root, env=environment | {"HOME": str(tmp_path)}, capture_output=True
    )
    assert (done.returncode, done.stdout) == (0, b""), done.stderr.decode()
    assert not list(tmp_path.iterdir())
