import numpy as np
import pytest
from colour_finder import (
    BLUE,
    GREEN,
    RED,
    colour_finder,
    files_in,
    save_scene,
    scene,
)

from yolov3 import InputError, load

THREE = scene((0, 0, RED), (2, 1, GREEN), (3, 2, BLUE))


@pytest.fixture
def model():
    return load(colour_finder(), "cpu", amp="off")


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


def test_supervision_gets_the_boxes_and_the_names(model):
    supervision = pytest.importorskip("supervision")
    results = model([THREE, scene()])
    three, empty = results.to_supervision()
    assert three.xyxy.tolist() == [[0, 0, 32, 32], [64, 32, 96, 64], [96, 64, 128, 96]]
    assert three.class_id.tolist() == [0, 1, 2] and len(empty) == 0
    merged = supervision.Detections.merge([three, empty])
    assert merged[merged.confidence < 0.9]["class_name"].tolist() == ["green", "blue"]
