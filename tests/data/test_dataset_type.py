import numpy as np
import pytest
from dataset_builders import labelled, objects, write

from yolov3 import read_dataset

BOXES = [(0.25, 0.25, 0.25, 0.25), (0.25, 0.75, 0.25, 0.25), (0.25, 0.25, 0.25, 0.5), (0.5, 0.5, 1.0, 1.0)]


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    """A dataset of random rows that often share a box, and each image's objects worked out with dicts."""
    root, rng, expected = tmp_path_factory.mktemp("drawn"), np.random.default_rng(0), []
    for index in range(30):
        rows = [(int(rng.integers(4)), BOXES[rng.integers(4)]) for _ in range(rng.integers(7))]
        labelled(root, f"{index:02}.jpg", "".join(f"{c} {' '.join(map(str, box))}\n" for c, box in rows))
        boxes = dict.fromkeys(box for _, box in rows)
        expected.append([(box, sorted({c for c, own in rows if own == box})) for box in boxes])
    return read_dataset(write(root / "data.yaml", "train: images/train\nnames: [a, b, c, d]")), expected


def everything(dataset):
    return [objects(dataset[index]) for index in range(len(dataset))]


def test_rows_with_one_box_are_one_adjacent_object(drawn):
    dataset, expected = drawn
    assert everything(dataset) == expected
    flat = [classes for image in expected for _, classes in image]
    assert dataset.labels[:, 0].tolist() == [c for classes in flat for c in classes]
    assert dataset.opens_object().tolist() == [c == classes[0] for classes in flat for c in classes]
    assert dataset.class_counts().tolist() == [sum(c in classes for classes in flat) for c in range(4)]


def test_indexing_is_that_of_a_sequence(drawn):
    dataset, expected = drawn
    assert objects(dataset[-1]) == expected[-1]
    assert [objects(record) for record in dataset] == expected
    assert dataset[0].image().shape == (40, 80, 3)


@pytest.mark.parametrize("indices", [[7, 0, 7, 29], []])
def test_take(drawn, indices):
    dataset, expected = drawn
    assert everything(dataset.take(indices)) == [expected[index] for index in indices]


@pytest.mark.parametrize("new_index", [[0, 0, 0, 0], [2, -1, 0, 2], [-1, -1, -1, -1]])
def test_relabel(drawn, new_index):
    dataset, expected = drawn
    renumbered = [[(box, sorted({new_index[c] for c in own} - {-1})) for box, own in image] for image in expected]
    assert everything(dataset.relabel("xyz", new_index)) == [[o for o in image if o[1]] for image in renumbered]
