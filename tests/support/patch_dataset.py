import numpy as np
import pytest
from PIL import Image

from yolov3 import read_dataset


@pytest.fixture(scope="module", name="patches")
def patches_fixture(tmp_path_factory):
    """Black images of many shapes. Each has one white patch with two labels; the last two are backgrounds."""
    folder, rng = tmp_path_factory.mktemp("patches"), np.random.default_rng(0)
    for index in range(12):
        width, height = rng.integers(10, 60, 2) * 5
        pixels = np.zeros((height, width, 3), np.uint8)
        if index < 10:
            pixels[height // 5 : 3 * height // 5, width // 5 : 4 * width // 5] = 255
            (folder / f"{index:02}.txt").write_text(f"0 0.5 0.4 0.6 0.4\n{1 if index else 2} 0.5 0.4 0.6 0.4\n")
        Image.fromarray(pixels).save(folder / f"{index:02}.png")
    (folder / "classes.txt").write_text("patch\ncommon\nrare\n")
    return read_dataset(folder)
