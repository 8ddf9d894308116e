"""A model in memory, given to a `run` or to `load` in place of a file."""

from pathlib import Path

import pytest
import torch
from torch import nn

from yolov3 import DetectMultiBackend, InputError, Model, detect, export, load, train, val
from yolov3.engine.weights.checkpoint import Weights, save_checkpoint, to_checkpoint
from yolov3.engine.weights.locate import read_weights

IMAGES = torch.rand(2, 3, 64, 64, generator=torch.Generator().manual_seed(0))


@pytest.fixture
def model(mini_cfg, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    model = Model(mini_cfg)
    model.names = ["circle", "square", "triangle"]
    model(IMAGES)  # moves BatchNorm's statistics
    save_checkpoint(to_checkpoint(Weights(model)), Path("file.pt"))
    return model


def test_val_scores_a_model_and_a_predictor_as_it_does_their_file(model, shapes):
    options = {"data": shapes, "imgsz": 64, "noplots": True, "device": "cpu"}
    expected = val.run(weights="file.pt", **options).as_dict()
    assert val.run(weights=model, **options).as_dict() == expected
    assert val.run(weights=load("file.pt"), **options).as_dict() == expected
    assert model.training and isinstance(model.model[0].bn, nn.BatchNorm2d)


def test_detect_uses_a_predictors_new_names(model, shapes):
    predictor = load("file.pt")
    predictor.names = ["a", "b", "c"]
    image = next(Path(shapes).parent.glob("images/val/*"))
    result = detect.run(weights=predictor, source=image, imgsz=64, conf=0.001, max_det=2, save_crop=True)
    assert {folder.name for folder in (result.folder / "crops").iterdir()} <= {"a", "b", "c"}
    assert result.detections == 2


def test_the_export_of_a_model_is_kept(model):
    (path,) = export.run(weights=model, include="torchscript", imgsz=64)
    assert path == Path("runs/models/exp/model.torchscript")
    torch.testing.assert_close(DetectMultiBackend(path)(IMAGES[:1]), model.eval()(IMAGES[:1])[0])


@pytest.mark.slow
def test_training_starts_from_a_model(model, quick):
    del quick["cfg"]
    result = train.run(weights=model, **quick | {"epochs": 1, "freeze": [1]})
    torch.testing.assert_close(read_weights(result.best).model.model[0].conv.weight, model.model[0].conv.weight)


def test_wrapped_and_fused_models_give_the_same_outputs(model):
    expected = model.eval()(IMAGES)[0]
    torch.testing.assert_close(DetectMultiBackend(nn.DataParallel(model))(IMAGES)[0], expected)
    torch.testing.assert_close(DetectMultiBackend(model.fuse())(IMAGES)[0], expected)


@pytest.mark.parametrize(
    "weights", [nn.Sequential(nn.Conv2d(3, 3, 1)), {"a": torch.ones(1)}, 3], ids=["module", "dict", "int"]
)
def test_anything_else_is_named(weights):
    with pytest.raises(InputError, match=rf"the weights given are of type {type(weights).__name__}\. Give a file's"):
        val.run(weights=weights)


def test_a_layer_that_was_replaced_is_named(model):
    model.model[1].act = nn.ReLU()
    with pytest.raises(InputError, match=r"model\.1\.act is ReLU, but its YAML gives SiLU"):
        load(model)
