import json
import shutil

import numpy as np
import pytest
from dataset_builders import write
from flat_folders import save_copy, save_scene, save_scenes, scored_stems, split_stems

from yolov3 import InputError, read_dataset
from yolov3.data.splitting.record import RUN_KEY, SplitRecord, box_keys


def stored(record):
    """Return the record as it is after a checkpoint is saved and opened."""
    return SplitRecord.from_run(json.loads(json.dumps({RUN_KEY: record.to_entry()})))


@pytest.fixture
def trained(tmp_path):
    """A folder, the record of a run on it, and the run's train and val names."""
    record = SplitRecord()
    folder = save_scenes(tmp_path / "private-folder", range(50))
    train, val = split_stems(folder, record=record)
    return folder, stored(record), train, val


def test_the_record_is_small_and_names_nothing(trained):
    _, record, _, _ = trained
    text = json.dumps(record.to_entry())
    assert len(text) < 50 * 24
    assert "private" not in text and ".png" not in text


def test_val_scores_the_recorded_images_whatever_is_added(trained):
    folder, record, train, val = trained
    save_scenes(folder / "more", range(100, 150))
    for name in train:
        save_copy(folder / f"{name}.png", folder / "large" / f"{name} copy.png", side=96)
    assert scored_stems(folder, record) == val


def test_a_later_run_holds_out_new_images_but_no_copy_of_a_trained_one(trained):
    folder, record, train, val = trained
    save_scenes(folder / "more", range(100, 150))
    for name in train:
        save_copy(folder / f"{name}.png", folder / "large" / f"{name} copy.png", side=96)
    assert split_stems(folder)[1] & train  # new weights would hold some of them out
    later_train, later_val = split_stems(folder, record=record)
    assert val < later_val
    assert train | {f"{name} copy" for name in train} < later_train


def rename_and_resize(folder, image):
    save_copy(image, folder / "new" / f"{image.stem} again.jpg", side=64)


def resize_and_relabel(folder, image):
    copy = save_copy(image, folder / "new" / f"{image.stem}.jpg", side=64)
    write(copy.with_suffix(".txt"), f"{copy.with_suffix('.txt').read_text()}0 0.9 0.9 0.1 0.1")


def rename_and_relabel(folder, image):
    write(folder / "new" / f"{image.stem} again.png", image.read_bytes())
    write(folder / "new" / f"{image.stem} again.txt", f"0 0.5 0.5 0.{image.stem}1 0.1")


@pytest.mark.parametrize("change", [rename_and_resize, resize_and_relabel, rename_and_relabel])
def test_changed_images_are_recognised_without_their_originals(trained, tmp_path, change):
    folder, record, _, val = trained
    for image in folder.glob("*.png"):
        change(tmp_path, image)
    for names in (scored_stems(tmp_path / "new", record), split_stems(tmp_path / "new", record=record)[1]):
        assert {name.split()[0] for name in names} == val


def test_a_run_on_other_data_does_not_erase_what_was_trained_on(trained, tmp_path):
    folder, record, train, _ = trained
    split_stems(save_scenes(tmp_path / "other", range(100, 120)), record=record)
    for image in folder.glob("*.png"):
        rename_and_resize(tmp_path, image)
    scored = scored_stems(tmp_path / "new", stored(record))
    assert scored and not {name.split()[0] for name in scored} & train


def test_an_ensemble_is_scored_on_what_all_its_models_held_out(trained):
    folder, record, train, val = trained
    for name in train:
        save_copy(folder / f"{name}.png", folder / "large" / f"{name} copy.png", side=96)
    other = SplitRecord()
    _, other_val = split_stems(folder, record=other)
    assert other_val != val and scored_stems(folder, other, record) == other_val & val


def test_an_exports_record_still_gives_the_held_out_images(trained):
    folder, record, _, val = trained
    save_scenes(folder / "more", range(100, 150))
    shipped = stored(record.for_export())
    assert not len(shipped.trained) and scored_stems(folder, shipped) == val


def test_a_cut_video_is_split_in_the_same_way_on_resuming(tmp_path):
    for frame in range(30):
        save_scene(tmp_path / f"{frame}.png", 0, shift=frame)
    record = SplitRecord()
    first = split_stems(tmp_path, record=record)
    assert split_stems(tmp_path, record=stored(record), resuming=True) == first


def test_a_train_split_of_its_own_is_recorded_too(tmp_path, caplog):
    save_scenes(tmp_path / "set" / "train", range(30))
    save_scenes(tmp_path / "set" / "val", range(30, 45))
    record = SplitRecord()
    train, val = split_stems(tmp_path / "set", record=record)
    with pytest.raises(InputError, match="trained on are never held out"):
        scored_stems(tmp_path / "set" / "train", record)
    assert scored_stems(tmp_path / "set" / "train", record, split="train") == train

    for split in ("train", "val"):
        shutil.copytree(tmp_path / "set" / split, tmp_path / "merged", dirs_exist_ok=True)
    assert scored_stems(tmp_path / "merged", record) <= val

    scored_stems(tmp_path / "set", record)
    assert "were trained on" not in caplog.text
    save_scenes(tmp_path / "set" / "val", range(5))
    scored_stems(tmp_path / "set", record)
    assert "were trained on 5 of the 20 val images" in caplog.text


def test_the_keys_of_boxes_are_those_that_checkpoints_hold(tmp_path):
    for name, rows in {"a": "0 .5 .5 .25 .125\n1 .1 .2 .1 .1", "b": "0 .1 .2 .1 .1\n0 .5 .5 .25 .125"}.items():
        write(save_scene(tmp_path / f"{name}.png", 0).with_suffix(".txt"), rows)
    expected = 0
    for steps in ((498, 498, 249, 125), (100, 199, 100, 100)):
        key = 0
        for step in steps:
            key = (key + step) * 0x9E3779B97F4A7C15 % 2**64
            key ^= key >> 32
        expected += key
    np.testing.assert_array_equal(box_keys(read_dataset(tmp_path)), np.full(2, expected % 2**64, np.uint64))
