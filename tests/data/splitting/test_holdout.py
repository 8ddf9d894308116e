import shutil

import numpy as np
import pytest
from flat_folders import save_copy, save_scene, save_scenes, scored_stems, split_stems
from PIL import Image

from yolov3 import InputError, read_dataset
from yolov3.data.reading.read import read_training_splits
from yolov3.data.splitting import holdout


def origins(names, separator):
    return {name.split(separator)[0] for name in names}


def test_an_images_side_depends_on_no_other_file_and_no_name(tmp_path):
    save_scenes(tmp_path / "set" / "monday", range(60))
    train, val = split_stems(tmp_path / "set")
    assert 7 <= len(val) <= 18 and len(train) + len(val) == 60
    assert scored_stems(tmp_path / "set") == val and scored_stems(tmp_path / "set", split="train") == train
    assert len(read_dataset(tmp_path / "set")) == 60

    save_scenes(tmp_path / "set" / "tuesday", range(100, 160))
    (tmp_path / "set" / "monday").rename(tmp_path / "set" / "first")
    moved = (tmp_path / "set").rename(tmp_path / "moved")
    later_train, later_val = split_stems(moved)
    assert train < later_train and val < later_val

    shutil.rmtree(moved / "first")
    for file in list(moved.glob("*/*")):
        file.rename(file.with_stem(f"new-{file.stem}"))
    assert split_stems(moved)[1] == {f"new-{name}" for name in later_val - val}


@pytest.mark.parametrize(
    ("name", "side", "labelled"),
    [("{} (1).png", 48, True), ("{} (1).png", 48, False), ("small/{} b.jpg", 32, True), ("{} b.webp", 40, False)],
)
def test_a_copy_joins_its_original_and_does_not_move_it(tmp_path, name, side, labelled):
    train, val = split_stems(save_scenes(tmp_path, range(40)))
    for seed in range(40):
        save_copy(tmp_path / f"{seed}.png", tmp_path / name.format(seed), side, labelled)
    later_train, later_val = split_stems(tmp_path)
    assert (origins(later_train, " "), origins(later_val, " ")) == (train, val)


def test_roboflows_augmented_copies_stay_together(tmp_path):
    for seed in range(60):
        save_scene(tmp_path / f"photo{seed // 3}_jpg.rf.{seed:032x}.png", seed)
    train, val = split_stems(tmp_path)
    assert val and origins(train, ".").isdisjoint(origins(val, "."))


@pytest.mark.parametrize("name", ["clip{clip}_{frame}", "clip{clip}/{frame}", "{number}", "frame_{number:04}"])
def test_the_frames_of_each_video_stay_together(tmp_path, name):
    for number in range(80):
        clip, frame = divmod(number, 10)
        save_scene(tmp_path / f"{name.format(clip=clip, frame=frame, number=number)}.png", clip, shift=3 * frame)
    _, val = read_training_splits(tmp_path)
    _, frames_by_clip = np.unique(val.labels[:, 2], return_counts=True)  # each clip's object has a height of its own
    assert len(val) in (10, 20) and (frames_by_clip == 10).all()


def test_frames_that_look_different_stay_together_if_their_names_say_so(tmp_path):
    for seed in range(60):
        save_scene(tmp_path / f"walk{seed // 6}_mp4-{seed % 6}_jpg.rf.{seed:032x}.png", seed)
    train, val = split_stems(tmp_path)
    assert val and origins(train, "_").isdisjoint(origins(val, "_"))


def test_a_video_stays_whole_where_fast_motion_breaks_it(tmp_path):
    save_scenes(tmp_path / "photos", range(100, 160))
    for frame in range(18):
        is_calm = frame % 9 < 6
        save_scene(tmp_path / f"road_{frame}.png", frame // 9 if is_calm else frame, shift=frame % 9)
    videos = holdout._analyse(read_dataset(tmp_path), "road").groups.videos
    assert sorted(np.bincount(videos))[-2:] == [1, 18]


def test_of_a_single_video_the_last_frames_are_held_out(tmp_path, caplog):
    for frame in range(30):
        save_scene(tmp_path / f"{frame}.png", 0, shift=frame)
    assert split_stems(tmp_path)[1] == {str(frame) for frame in range(24, 30)}
    assert "last frames" in caplog.text


def test_of_two_videos_one_is_held_out(tmp_path):
    for frame in range(20):
        save_scene(tmp_path / f"clip{frame // 10}_{frame % 10}.png", frame // 10, shift=frame % 10)
    train, val = split_stems(tmp_path)
    assert len(origins(train, "_")) == len(origins(val, "_")) == 1


def test_the_images_of_a_fixed_camera_are_not_copies(tmp_path, caplog):
    rng = np.random.default_rng(0)
    background = rng.integers(0, 256, (8, 8, 3), np.uint8).repeat(16, 0).repeat(16, 1)
    Image.fromarray(background).save(tmp_path / "empty.png")
    for index, place in enumerate(rng.permutation(256)[:60]):
        top, left = 8 * np.array(divmod(place, 16))
        pixels = background.copy()
        pixels[top : top + 4, left : left + 4] = 255
        Image.fromarray(pixels).save(tmp_path / f"{index}.png")
        (tmp_path / f"{index}.txt").write_text(f"0 {(left + 2) / 128} {(top + 2) / 128} 0.03 0.03")
    groups = holdout._analyse(read_dataset(tmp_path), "fixed").groups
    assert np.bincount(groups.videos).max() == 2  # the empty scene and its best match


@pytest.mark.parametrize("count", range(2, 12))
def test_a_small_dataset_has_images_on_both_sides(tmp_path, count):
    train, val = split_stems(save_scenes(tmp_path, range(10 * count, 11 * count)))
    assert 1 <= len(val) <= len(train)


def test_each_rare_class_is_trained_on_and_if_possible_scored(tmp_path):
    labels = [0] * 50 + [1, 1, 2, 2, 3, 3, 3] + list(range(4, 20))
    for seed, label in enumerate(labels):
        save_scene(tmp_path / f"{seed}.png", seed, label=label)
    train, val = read_training_splits(tmp_path)
    assert train.class_counts().all()
    assert np.flatnonzero(val.class_counts()).tolist() == [0, 1, 2, 3]


def test_images_that_each_have_a_class_of_their_own_are_still_split(tmp_path):
    for seed in range(6):
        save_scene(tmp_path / f"{seed}.png", seed, label=seed)
    assert len(split_stems(tmp_path)[1]) in (1, 2)


def test_a_large_dataset_holds_out_a_smaller_part_of_the_same_images(tmp_path, monkeypatch):
    _, val = split_stems(save_scenes(tmp_path, range(100)))
    monkeypatch.setattr(holdout, "MAX_HELD_OUT", 6)
    _, fewer = split_stems(tmp_path)
    assert fewer < val and 3 <= len(fewer) <= 10


def test_copies_of_one_image_cannot_be_split(tmp_path):
    for index in range(5):
        save_scene(tmp_path / f"{index}.png", 0)
    with pytest.raises(InputError, match="too few labelled images"):
        read_training_splits(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "largest"), [("bccd", 1), ("chess", 15)])
def test_similar_real_images_do_not_collapse_into_one_group(real_data, name, largest):
    groups = holdout._analyse(read_dataset(real_data / "datasets" / name), name).groups
    assert np.bincount(groups.videos).max() <= largest
