"""The fixture is a run of version 0.1.0 with `--seed 3`, on the folder that `flat` writes. Keep it as it is."""

import json
import shutil
from pathlib import Path

import pytest
from flat_folders import save_copy, save_scene, save_scenes, scored_stems, split_stems

from yolov3 import InputError
from yolov3.data.reading.read import read_training_splits
from yolov3.data.splitting.record import SplitRecord
from yolov3.engine.weights.checkpoint import read_checkpoint

OLD_RUN = Path(__file__).parents[2] / "fixtures" / "held-out-0.1.0" / "last.pt"
HELD_OUT = {"0", "16", "18", "22", "24", "26", "33", "36"}  # as that version printed them
TRAINED = {str(seed) for seed in range(40)} - HELD_OUT


@pytest.fixture
def flat(tmp_path):
    return save_scenes(tmp_path / "flat" / "monday", range(40)).parent


def old_record(**changes):
    return SplitRecord.from_run(read_checkpoint(OLD_RUN)["run"] | changes)


@pytest.mark.parametrize("added", [None, "tuesday", "monday/late", "."])
def test_the_split_is_the_same_after_a_folder_is_added(flat, added):
    if added:
        save_scenes(flat / added, range(100, 130))
    assert scored_stems(flat, old_record()) == HELD_OUT
    record = old_record()
    assert split_stems(flat, record=record, resuming=True)[1] == HELD_OUT
    assert record.to_entry() == old_record().to_entry()


def test_an_added_folder_may_repeat_the_names(flat):
    for index in range(40):
        save_scene(flat / "friday" / f"{index}.png", 100 + index)
    _, val = read_training_splits(flat, record=old_record(), resuming=True)
    assert {Path(path).relative_to(flat) for path in val.paths} == {Path(f"monday/{name}.png") for name in HELD_OUT}


def test_no_trained_image_is_scored_after_files_are_added_and_removed(flat, caplog):
    save_scenes(flat / "monday", range(100, 110))
    (flat / "monday" / "16.png").unlink()
    (flat / "monday" / "22.png").unlink()
    scored = scored_stems(flat, old_record())
    assert len(scored & HELD_OUT) >= 4 and not scored & TRAINED
    assert "has changed" in caplog.text


def test_a_renamed_dataset_is_refused_and_another_dataset_is_not(flat):
    for file in list(flat.glob("*/*")):
        file.rename(file.with_stem(f"day-{file.stem}"))
    with pytest.raises(InputError, match="trained on are never held out"):
        scored_stems(flat, old_record(data=str(flat)))
    assert scored_stems(flat, old_record()) == scored_stems(flat)


def shipped(record):
    """Return the record as a file without paths gives it back."""
    entry = json.dumps(record.to_entry())
    assert "monday" not in entry and ".png" not in entry
    return SplitRecord.from_run({"split": json.loads(entry)})


@pytest.mark.parametrize("added", [None, "tuesday", "monday/late", "."])
def test_an_export_is_scored_on_the_old_split(flat, added):
    if added:
        save_scenes(flat / added, range(100, 130))
    assert scored_stems(flat, shipped(old_record().for_export())) == HELD_OUT


@pytest.mark.parametrize("removed", [[], ["16"], ["0", "16", "18"]])
def test_an_export_scores_no_trained_image_of_a_changed_folder(flat, removed):
    save_scenes(flat / "monday", range(100, 110))
    for stem in removed:
        (flat / "monday" / f"{stem}.png").unlink()
    scored = scored_stems(flat, shipped(old_record().for_export()))
    assert scored & HELD_OUT and not scored & TRAINED


def test_the_old_split_outlives_runs_on_other_datasets(flat, tmp_path):
    record = old_record()
    for name, seeds in (("second", range(100, 130)), ("third", range(200, 230))):
        other = save_scenes(tmp_path / name, seeds)
        _, val = split_stems(other, record=record)
        record = shipped(record)
        assert scored_stems(other, record) == val == scored_stems(other)
    assert scored_stems(flat, record) == HELD_OUT
    assert scored_stems(flat, shipped(record.for_export())) == HELD_OUT
    assert split_stems(flat, record=record) == (TRAINED, HELD_OUT)


def test_a_new_run_keeps_the_old_sides_and_joins_their_copies(flat):
    save_scenes(flat / "tuesday", range(100, 130))
    shutil.copy(flat / "monday" / "1.png", flat / "monday" / "16.png")  # 0.1.0 let copies lie on both sides
    save_copy(flat / "monday" / "2.png", flat / "tuesday" / "large.png", side=96)
    record = old_record()
    train, val = split_stems(flat, record=record)
    assert TRAINED | {"16", "large"} < train and HELD_OUT - {"16"} < val
    assert scored_stems(flat, record) == val
