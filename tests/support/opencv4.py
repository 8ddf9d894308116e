"""Running code in OpenCV 4, which cannot be installed beside OpenCV 5. .ci/run puts it in a folder of its own."""

import os
import subprocess
import sys

import pytest


def run_in_opencv4(code, *arguments):
    """Run Python code with `cv2`, `np` and `sys` imported, and return what it prints. Skip without OpenCV 4."""
    folder = os.environ.get("YOLOV3_TEST_OPENCV4")
    if not folder:
        pytest.skip("YOLOV3_TEST_OPENCV4 does not name a folder with OpenCV 4 in it")
    program = f"import sys, cv2, numpy as np; assert cv2.__version__.startswith('4.')\n{code}"
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.check_output(command, env=os.environ | {"PYTHONPATH": folder}, text=True)
