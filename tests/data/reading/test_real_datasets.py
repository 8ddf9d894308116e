import subprocess
import sys
from pathlib import Path

import pytest

from yolov3.data.reading.read import read_training_splits


@pytest.mark.parametrize(
    ("name", "sizes"),
    {
        "aquarium": (448, 127),
        "bccd": (205, 87),
        "bccd_voc": (205, 87),
        "chess": (202, 58),
        "chess_multilabel": (202, 58),
        "coco128": (128, 128),
        "coco80": (80, 80),
    }.items(),
)
def test_real_folders(real_data, name, sizes):
    assert tuple(map(len, read_training_splits(real_data / "datasets" / name))) == sizes


@pytest.mark.slow
@pytest.mark.parametrize("script", ["dataset_cases.py", "export_cases.py"])
def test_acceptance_cases(real_data, script):
    command = [sys.executable, real_data / "acceptance" / script]
    result = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
