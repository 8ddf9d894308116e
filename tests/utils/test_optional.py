import os
import sys

import pytest

from yolov3 import InputError
from yolov3.utils.optional import require


@pytest.mark.parametrize("before", [None, "0"])
def test_telemetry_is_off_during_the_import_and_the_environment_is_put_back(tmp_path, monkeypatch, before):
    (tmp_path / "reads_switch.py").write_text("import os\nswitch = os.environ['ORT_DISABLE_TELEMETRY']\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    if before:
        monkeypatch.setenv("ORT_DISABLE_TELEMETRY", before)
    assert require("reads_switch", "this test").switch == "1"
    del sys.modules["reads_switch"]
    assert os.environ.get("ORT_DISABLE_TELEMETRY") == before
    assert "openvino_telemetry" not in sys.modules


def test_a_missing_package_is_named():
    with pytest.raises(InputError, match="Flying needs the package no_wings: pip install no_wings"):
        require("no_wings", "Flying")
