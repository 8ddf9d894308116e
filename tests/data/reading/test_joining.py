import numpy as np
from dataset_builders import labelled, objects, write

from yolov3 import read_dataset
from yolov3.data.reading.joining import join_datasets
from yolov3.data.reading.vouching import doubt_known_classes


def made(root, names, classes_per_image):
    """Read a dataset whose images each have one object, of these classes."""
    for index, classes in enumerate(classes_per_image):
        labelled(root, f"{index:02}.jpg", "".join(f"{c} 0.5 0.5 0.25 0.25\n" for c in classes), seed=index)
    return read_dataset(write(root / "data.yaml", f"train: images/train\nnames: {names}"))


def classes_of(dataset):
    return [[dataset.names[c] for _, classes in objects(record) for c in classes] for record in dataset]


def test_joined_images_vouch_for_their_own_classes_through_take_and_relabel(tmp_path):
    first = made(tmp_path / "a", "[cat, dog]", [[0], [], [0, 1]])
    second = made(tmp_path / "b", "[fox, Cat]", [[0, 1], [1]])
    joined = join_datasets([first, second])
    assert joined.names == ["cat", "dog", "fox"]
    assert classes_of(joined) == [["cat"], [], ["cat", "dog"], ["cat", "fox"], ["cat"]]
    assert joined.origins.tolist() == [0, 0, 0, 1, 1]
    assert joined.take([4, 1]).labelled([0, 1]).tolist() == [[True, False, True], [True, True, False]]
    assert joined.relabel(["fox", "owl", "dog"], [-1, 2, 0]).vouched.tolist() == [[0, 0, 1], [1, 0, 0]]
    assert joined.relabel(["cat"], [0, -1, -1]).vouched is None
    assert join_datasets([joined, first]).origins.tolist() == [0, 0, 0, 1, 1, 2, 2, 2]


def test_fully_labelled_datasets_need_no_mask(tmp_path):
    joined = join_datasets([made(tmp_path / "a", "[cat, dog]", [[0]]), made(tmp_path / "b", "[dog, cat]", [[0]])])
    assert classes_of(joined) == [["cat"], ["dog"]]
    assert joined.origins is None and joined.vouched is None
    assert joined.labelled([1]).tolist() == [[True, True]]


def test_a_known_class_without_labels_is_doubted(tmp_path):
    names = "[labelled, known, unknown, rare, common]"
    train = made(tmp_path / "train", names, [[0]] * 24)
    val = made(tmp_path / "val", names, [[3, 4]] + [[4]] * 5)
    doubted_train, doubted_val = doubt_known_classes(train, val, ["common", "rare", "known", "labelled"])
    assert doubted_train.vouched.tolist() == [[True, False, True, True, False]]
    assert doubted_val.vouched.tolist() == [[True, False, True, True, True]]
    assert doubt_known_classes(train, val, ["labelled"])[0].vouched is None
    assert np.array_equal(doubted_train.labels, train.labels)
