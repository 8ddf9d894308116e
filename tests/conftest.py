import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests out of the user's cache folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("YOLOV3_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder with real `datasets/`, `weights/` and `acceptance/`, which is not part of the repository."""
    folder = os.environ.get("YOLOV3_TEST_DATA")
    if not folder:
        pytest.skip("YOLOV3_TEST_DATA does not name a folder with real datasets and weights")
    return Path(folder).resolve()
