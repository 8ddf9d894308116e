"""Finding the weights that a user named."""

import os
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from pickled_models import pickled_model, save

from yolov3 import InputError
from yolov3.engine.weights import locate as weights_module
from yolov3.engine.weights.locate import locate_weights, read_weights


def test_a_released_name_is_downloaded_once(tmp_path, monkeypatch):
    (tmp_path / "served").mkdir()
    served = save({"model": pickled_model()}, tmp_path / "served" / "yolov3-tiny.pt")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served.parent)) as server:
        monkeypatch.setattr(weights_module, "RELEASE_URL", f"http://127.0.0.1:{server.server_port}/")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            assert read_weights("yolov3-tiny.pt").model.names == ["cat", "dog"]
            served.unlink()
            assert read_weights("yolov3-tiny.pt").model.names == ["cat", "dog"]
            with pytest.raises(InputError, match="404"):
                read_weights("yolov3-spp.pt")
            with pytest.raises(InputError, match="no such weights"):
                read_weights("yolov3-tniy.pt")
        finally:
            server.shutdown()


def test_a_bare_export_is_the_one_beside_the_newest_checkpoint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for age, run in enumerate(("new", "old")):
        (folder := tmp_path / "runs/train" / run / "weights").mkdir(parents=True)
        (folder / "best.pt").touch()
        os.utime(folder / "best.pt", (100 - age, 100 - age))
    (tmp_path / "runs/train/old/weights/best.onnx").touch()
    with pytest.raises(InputError, match=r"no best\.onnx here, or beside .*new"):
        locate_weights("best.onnx")
    (tmp_path / "runs/train/new/weights/best.onnx").touch()
    assert locate_weights("best.onnx").parent.parent.name == "new"
