import io
import subprocess
import sys
from pathlib import Path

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
    files_in,
    save_colour_finder,
    save_scene,
    scene,
)
from PIL import Image

from yolov3 import InputError, Model, load
from yolov3.engine.weights.checkpoint import Weights, save_checkpoint, to_checkpoint

ROOT = Path(__file__).parents[3]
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


def test_tables_and_text(model):
    results = model([THREE, scene()])
    assert "image0.jpg (128 x 96): 1 red, 1 green, 1 blue\nimage1.jpg (128 x 96): no detections" in str(results)
    assert [len(part.xyxy[0]) for part in results.tolist()] == [3, 0]
    assert len(model([])) == 0
    pytest.importorskip("pandas")
    tables = results.pandas()
    assert list(tables.xyxy[1].columns) == ["xmin", "ymin", "xmax", "ymax", "confidence", "class", "name"]
    expected = {"xcenter": 112, "ycenter": 80, "width": 32, "height": 32, "confidence": 0.5, "class": 2, "name": "blue"}
    assert tables.xywh[0].iloc[2].to_dict() == pytest.approx(expected, abs=1e-4)


def test_render_leaves_the_input_and_the_crops_clean(model):
    image = THREE.copy()
    results = model(image)
    assert (results.render()[0] != THREE).any() and (results.ims[0] != THREE).any()
    np.testing.assert_array_equal(image, THREE)
    crop = results.crop(save=False)[1]
    assert crop["label"] == "green 0.88"
    np.testing.assert_array_equal(crop["im"], THREE[26:69, 58:101])


def test_a_folder_is_not_taken_for_a_switch(model, tmp_path):
    for method in (model(THREE).save, model(THREE).crop):
        with pytest.raises(InputError, match="save_dir="):
            method(tmp_path)


def test_saving_keeps_names_apart_and_sources_whole(model, tmp_path):
    paths = [save_scene(tmp_path / folder / "1.png", (0, 0, RED)) for folder in "ab"]
    model.names = ["../up", "green", "blue"]
    results = model(paths)
    assert files_in(results.save(save_dir=tmp_path / "out")) == ["1-2.png", "1.png"]
    results.crop(save_dir=tmp_path / "out")
    assert files_in(tmp_path / "out2") == ["crops/_._up/1-2_1.jpg", "crops/_._up/1_1.jpg"]
    before = paths[0].read_bytes()
    with pytest.raises(InputError, match="is a source"):
        results.save(save_dir=tmp_path / "a", exist_ok=True)
    assert paths[0].read_bytes() == before


def test_module_habits_keep_the_settings(model):
    model.conf, model.names = 0.6, ["r", "g", "b"]
    assert model.eval().to("cpu").cpu().half() is model
    assert model.model.dtype == torch.float16
    assert "1 r, 1 g\n" in str(model(THREE))


def test_hub_works_inside_a_project_with_its_own_utils_and_models(tmp_path):
    for package in ("utils", "models", "data", "engine"):
        (tmp_path / package).mkdir()
        (tmp_path / package / "__init__.py").write_text("OWN = True")
    save_colour_finder(tmp_path / "best.pt")
    save_scene(tmp_path / "a.png", (1, 0, RED))
    script = f"""
import torch, utils, models
model = torch.hub.load({str(ROOT)!r}, "custom", path="best.pt", source="local")
results = model("a.png")
results.render()
import data, engine
assert utils.OWN and models.OWN and data.OWN and engine.OWN
print(results.xyxy[0][0, :4].tolist())
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.strip() == "[32.0, 0.0, 64.0, 32.0]", done.stderr


def test_hub_models_by_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trained = Model("yolov3-slim.yaml", nc=80)
    save_checkpoint(to_checkpoint(Weights(trained)), tmp_path / "yolov3-tiny.pt")  # present, so it is not downloaded

    def hub(**options):
        return torch.hub.load(str(ROOT), "yolov3_tiny", source="local", device="cpu", **options)

    assert len(hub().names) == 80
    assert hub(autoshape=False)(torch.zeros(1, 3, 32, 32))[0].shape == (1, 63, 85)
    refitted = hub(classes=2, channels=4, autoshape=False)
    assert refitted(torch.zeros(2, 4, 32, 32))[0].shape[-1] == 7
    assert torch.equal(refitted.model[1].conv.weight, trained.model[1].conv.weight)
    assert sum(p.numel() for p in hub(pretrained=False, autoshape=False).parameters()) == 8_852_366
    with pytest.raises(InputError, match="autoshape=False"):
        hub(channels=4)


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
