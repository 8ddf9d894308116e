import os
from functools import partial

import pytest

from yolov3 import InputError
from yolov3.engine.backends.converters import call_converter


def test_a_call_runs_in_the_folder(tmp_path):
    call_converter("mkdir", partial(os.mkdir, "made"), tmp_path)
    assert (tmp_path / "made").is_dir()


def test_a_failure_is_one_line(tmp_path):
    with pytest.raises(InputError, match=r"^rmdir failed, so nothing was saved: FileNotFoundError: .*'absent'$"):
        call_converter("rmdir", partial(os.rmdir, "absent"), tmp_path)
