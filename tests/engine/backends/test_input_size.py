import pytest

from yolov3 import InputError
from yolov3.engine.backends.base import Metadata
from yolov3.engine.backends.input_size import settle_input_size


@pytest.mark.parametrize(
    ("imgsz", "trained_at", "fixed", "expected"),
    [
        (None, None, None, (640, 640)),
        (None, 320, None, (320, 320)),
        (100, 320, None, (128, 128)),
        ([64, 130], 320, None, (160, 64)),
        (None, 320, (160, 64), (160, 64)),
        (160, 320, (160, 64), (160, 64)),
        ([64, 160], 320, (160, 64), (160, 64)),
    ],
)
def test_the_users_size_then_the_networks_own(imgsz, trained_at, fixed, expected):
    assert settle_input_size(imgsz, Metadata(["a"], 32, trained_at, input_size=fixed), "a.onnx") == expected


@pytest.mark.parametrize("imgsz", [64, [160, 64], [160, 160]])
def test_a_static_export_refuses_other_sizes(imgsz):
    with pytest.raises(InputError, match=r"a\.onnx takes only a height of 64 and a width of 160"):
        settle_input_size(imgsz, Metadata(["a"], 32, input_size=(160, 64)), "a.onnx")
