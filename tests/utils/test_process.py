import platform

import numpy as np
import psutil
import pytest

from yolov3.utils.process import reusing_freed_memory

MIB = 2**20


def resident_mib():
    return psutil.Process().memory_info().rss / MIB


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="tunes glibc's allocator")
def test_freed_memory_is_kept_only_inside_the_block():
    with reusing_freed_memory():
        before = resident_mib()
        np.ones(200 * MIB, np.uint8)
        assert resident_mib() > before + 150
    assert resident_mib() < before + 50
    np.ones(200 * MIB, np.uint8)
    assert resident_mib() < before + 50
