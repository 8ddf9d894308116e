import cv2
import numpy as np
import pytest
import torch

from yolov3 import InputError
from yolov3.engine.devices import explained_out_of_memory

BEYOND_ANY_MEMORY = 2**60


@pytest.mark.parametrize(
    "allocate",
    [
        lambda: bytearray(BEYOND_ANY_MEMORY),
        lambda: np.empty(BEYOND_ANY_MEMORY, np.uint8),
        lambda: np.empty((BEYOND_ANY_MEMORY, 16), np.uint8),
        lambda: torch.empty(BEYOND_ANY_MEMORY, dtype=torch.uint8),
        lambda: torch.empty(BEYOND_ANY_MEMORY, 16),
        lambda: cv2.resize(np.zeros((2, 2, 3), np.uint8), (2**29, 2**29)),
    ],
)
def test_every_librarys_failure_to_allocate_is_explained(allocate):
    with pytest.raises(InputError, match=r"out of memory\. Do less"), explained_out_of_memory("Do less"):
        allocate()


@pytest.mark.parametrize("error", [RuntimeError("shapes differ"), FileNotFoundError(2, "absent", "out of memory.jpg")])
def test_other_errors_pass(error):
    with pytest.raises(type(error)), explained_out_of_memory():
        raise error
