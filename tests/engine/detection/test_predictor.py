import io

import numpy as np
import pytest
import torch
from colour_finder import (
    BLUE,
    CONFIDENCES,
    GREEN,
    RED,
    YELLOW,
    colour_finder,
    save_colour_finder,
    scene,
)
from PIL import Image

from yolov3 import InputError, Model, load
from yolov3.engine.weights.checkpoint import Weights

THREE = scene((0, 0, RED), (2, 1, GREEN), (3, 2, BLUE))
THREE_ROWS = [[0, 0, 32, 32, CONFIDENCES[0], 0], [64, 32, 96, 64, CONFIDENCES[1], 1], [96, 64, 128, 96, 0.5, 2]]


@pytest.fixture
def model():
    return load(colour_finder(), "cpu", amp="off")


def classes_in(results):
    return results.xyxy[0][:, 5].tolist()


def test_every_kind_of_input_gives_the_same_boxes(model, tmp_path):
    picture, path, data = Image.fromarray(THREE), tmp_path / "three.png", io.BytesIO()
    picture.save(path)
    picture.save(data, "PNG")
    channels_first = torch.from_numpy(THREE).permute(2, 0, 1)
    inputs = [path, str(path), data.getvalue(), THREE, THREE / 255, channels_first, channels_first.bfloat16() / 255]
    inputs += [picture.convert(mode) for mode in ("RGB", "RGBA", "P", "CMYK")]
    results = model([*inputs, torch.stack([channels_first / 255] * 2)])
    assert len(results) == len(inputs) + 2
    for rows in results.xyxy:
        np.testing.assert_allclose(rows, THREE_ROWS, atol=1e-4)
    assert results.files[:4] == ["three.png", "three.png", "image2.jpg", "image3.jpg"]


def test_boxes_come_back_in_the_images_own_pixels(model):
    large = scene((2, 1, RED), size=(512, 384), cell=128)
    results = model(large)
    np.testing.assert_allclose(results.xyxy[0][0, :4], [256, 128, 384, 256])
    np.testing.assert_allclose(results.xywh[0][0, :4], [320, 192, 128, 128])
    np.testing.assert_allclose(results.xyxyn[0][0, :4], [0.5, 1 / 3, 0.75, 2 / 3], rtol=1e-6)
    np.testing.assert_allclose(results.xywhn[0][0], [0.625, 0.5, 0.25, 1 / 3, CONFIDENCES[0], 0], rtol=1e-5)
    assert len(model(large, size=512).xyxy[0]) == 4  # the 64-pixel spot now covers four cells


def test_a_result_does_not_depend_on_its_batch():
    torch.manual_seed(0)
    model = load(Weights(Model("yolov3-slim.yaml", nc=2), 96), "cpu", amp="off", conf=0.001, iou=1.0)
    generator = np.random.default_rng(0)
    images = [generator.integers(0, 256, (*shape, 3), np.uint8) for shape in ((40, 90), (90, 40), (41, 90), (70, 70))]
    for image, together in zip(images, model(images).xyxy, strict=True):
        alone = model(image).xyxy[0]
        assert len(alone) > 10
        torch.testing.assert_close(together.sort(0).values, alone.sort(0).values, atol=1e-3, rtol=0)


def test_settings(model):
    model.conf = 0.6
    assert classes_in(model(THREE)) == [0, 1]
    model.conf = {"red": 0.99, "blue": 0.4}
    assert classes_in(model(THREE)) == [1, 2]
    model.conf, model.classes = 0.25, ["blue", 0]
    assert classes_in(model(THREE)) == [0, 2]
    model.classes, model.max_det = None, 1
    assert classes_in(model(THREE)) == [0]


def test_auto_uses_the_checkpoints_thresholds():
    assert classes_in(load(colour_finder(thresholds=[0.5, 0.95, 0.1]), conf="auto")(THREE)) == [0, 2]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"conf": "auto"}, "threshold for each class"),
        ({"conf": 25}, "0 to 1"),
        ({"conf": {"gren": 0.5}}, "Did you mean 'green'"),
        ({"conf": {"red": 50}}, "from 0 to 1"),
        ({"classes": [3]}, "from 0 to 2"),
        ({"amp": "int4"}, "auto"),
    ],
)
def test_wrong_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        load(colour_finder(), **settings)


def test_wrong_inputs_are_named(model):
    for given, message in (("absent.jpg", "absent.jpg"), (None, "NoneType"), ("rtsp://a:secret@127.0.0.1/x", "stream")):
        with pytest.raises(InputError, match=message) as caught:
            model(given)
        assert "secret" not in str(caught.value)
    with pytest.raises(AttributeError):
        model.confidence = 0.5


@pytest.mark.parametrize("agnostic", [False, True])
def test_a_multi_label_model_reports_every_class_of_a_box(agnostic):
    image = scene((1, 1, YELLOW))
    model = load(colour_finder(multi_label=True), amp="off", agnostic=agnostic)
    results = model(image)
    np.testing.assert_allclose(results.xyxy[0], [[32, 32, 64, 64, CONFIDENCES[n], n] for n in (0, 1)], atol=1e-4)
    model.multi_label = False
    results = model(image)
    assert classes_in(results) == [0]
    np.testing.assert_allclose(results.scores[0], [[*CONFIDENCES[:2], 0]], atol=1e-4)


def test_module_habits_keep_the_settings(model):
    model.conf, model.names = 0.6, ["r", "g", "b"]
    assert model.eval().to("cpu").cpu().half() is model
    assert model.model.dtype == torch.float16
    assert "1 r, 1 g\n" in str(model(THREE))


def test_a_static_export_takes_images_of_any_shape(tmp_path):
    from yolov3 import export

    export.run(weights=save_colour_finder(tmp_path / "best.pt"), include="torchscript", imgsz=[96, 128])
    model = load(tmp_path / "best.torchscript")
    np.testing.assert_allclose(model(THREE).xyxy[0], THREE_ROWS, atol=1e-3)
    np.testing.assert_allclose(model(scene((1, 0, RED), size=(128, 32))).xyxy[0][0, :4], [32, 0, 64, 32], atol=1e-3)
    with pytest.raises(InputError, match="height of 96 and a width of 128"):
        model(THREE, size=256)


def test_real_weights_find_the_bus_and_the_people(real_data):
    from yolov3.data.sources.ultralytics_adapter import sample_photos

    table = load(real_data / "weights/yolov5n.pt", conf=0.5)(sample_photos()[0])
    assert "bus.jpg (810 x 1080): 3 person, 1 bus" in str(table)


@pytest.mark.parametrize(
    ("classes", "expected"),
    [(["1"], [0]), ("3", [2]), ([1], [1]), ({0, "3"}, [0, 2]), (torch.tensor([1.0]), [1]), (np.array(["2"]), [1])],
)
def test_text_is_a_name_first_and_a_number_an_index(classes, expected):
    assert classes_in(load(colour_finder(names=["1", "2", "3"]), classes=classes)(THREE)) == expected


def test_a_result_cut_by_max_det_is_marked_and_reported_once(model, caplog):
    model.max_det = 3
    assert model(THREE).truncated == [False] and not caplog.text
    model.max_det = 2
    for _ in range(2):
        results = model([scene(), THREE])
    assert results.truncated == [False, True] and "cut by max_det" in str(results.tolist()[1])
    assert caplog.text.count("max_det=2 cut the detections of image1.jpg") == 1


@pytest.mark.parametrize("augment", [False, True])
@pytest.mark.parametrize("tensor", ["model.0.conv.weight", "model.6.m.0.bias"])
def test_nan_from_the_network_is_an_error(tensor, augment):
    weights = colour_finder()
    weights.model.state_dict()[tensor].fill_(torch.nan)
    with pytest.raises(InputError, match="NaN"):
        load(weights)(THREE, augment=augment)
