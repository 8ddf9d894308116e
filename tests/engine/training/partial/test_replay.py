"""Old images as `--unlabelled`, and scoring the old classes afterwards."""

import shutil
from pathlib import Path

import pytest
from runs import checkpoint

from yolov3 import InputError, train, val
from yolov3.data.demo import write_shapes


@pytest.fixture
def old(quick):
    """Another dataset than that of `quick`."""
    quick["epochs"] = 1
    return write_shapes(Path("old"), train=15, val=3, seed=1)


@pytest.mark.slow
@pytest.mark.parametrize("role", ["weights", "teacher"])
def test_images_that_an_earlier_run_held_out_are_not_trained_on(quick, old, role, caplog):
    Path("flat").mkdir()
    for file in Path("old").glob("*/train/*"):
        shutil.copy(file, "flat")
    Path("flat/classes.txt").write_text("circle\nsquare\ntriangle\n")
    first = train.run(**quick | {"data": "flat"})
    held_out = val.run(weights=first.best, noplots=True).images

    second = train.run(**quick | {role: first.best}, unlabelled="flat")
    assert f"unlabelled: {15 - held_out} images" in caplog.text
    before = checkpoint(second.folder)
    train.run(resume=second.last, epochs=2, device="cpu")
    assert checkpoint(second.folder)["training"]["fingerprint"] == before["training"]["fingerprint"]
    assert val.run(weights=second.best, data="flat", noplots=True).images == held_out


@pytest.mark.parametrize(("folder", "warns"), [("old/images", True), ("old/images/train", False)])
def test_val_warns_of_images_that_were_trained_on_without_labels(quick, old, folder, warns, caplog):
    best = train.run(**quick, unlabelled=folder).best
    val.run(weights=best, data=old, noplots=True)
    assert ("the weights were trained on 3 of the 3 val images" in caplog.text) == warns


@pytest.mark.parametrize("before", [None, "old/images/val"])
def test_a_run_does_not_resume_with_other_unlabelled_images(quick, old, before):
    last = train.run(**quick, unlabelled=before).last
    with pytest.raises(InputError, match="--unlabelled conflicts with the run being resumed"):
        train.run(resume=last, epochs=2, unlabelled="old/images/train", device="cpu")
