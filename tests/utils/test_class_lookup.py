import random

import numpy as np
import pytest

from yolov3 import InputError
from yolov3.utils.class_lookup import class_positions, find_classes, merge_names

DIGITS = [str(number) for number in range(12)]


def test_text_is_a_name_first_and_an_integer_is_an_index():
    assert find_classes(["1", 1, np.int64(2), "0"], ["1", "2", "3"]) == [0, 1, 2, 0]
    assert find_classes(["1", "Traffic_Light", "motorbike"], ["motorcycle", "traffic light"]) == [1, 1, 0]


@pytest.mark.parametrize(
    ("key", "message"),
    [("dgo", "no class 'dgo'. Did you mean 'dog'"), (2, "0 to 1"), (-1, "0 to 1"), (True, "True"), (0.5, "0.5")],
)
def test_a_class_that_is_not_there(key, message):
    with pytest.raises(InputError, match=message):
        find_classes([key], ["cat", "dog"])


def test_numeric_names_are_matched_by_name():
    as_text = sorted(DIGITS)
    assert class_positions(as_text, DIGITS) == [int(name) for name in as_text]
    assert class_positions(["1", "2", "3"], ["0", "1", "2"]) == [1, 2, -1]


def test_order_decides_only_if_one_side_has_no_names():
    assert class_positions(["cat", "dog"], ["0", "1"]) == class_positions(["class0", "class1"], ["b", "a"]) == [0, 1]
    assert class_positions(["cat", "dog"], ["0", "1", "2"]) == [-1, -1]
    shared = list("abcdefghijk")
    assert class_positions([*shared, "forklift"], [*shared, "cat"]) == [*range(11), -1]


def test_darknets_six_spellings():
    darknet = ["motorbike", "aeroplane", "sofa", "pottedplant", "diningtable", "tvmonitor"]
    coco = ["motorcycle", "airplane", "couch", "potted plant", "dining table", "tv"]
    assert class_positions(darknet, coco[::-1]) == class_positions(coco, darknet[::-1]) == [5, 4, 3, 2, 1, 0]


def test_names_that_only_look_alike_stay_apart():
    assert class_positions(["A-", "-1", "1-2", "1_1"], ["A", "1", "12", "11"]) == [-1] * 4
    assert class_positions(["a", "A"], ["a", "b"]) == [0, -1]
    assert class_positions(["sofa", "couch"], ["couch"]) == [-1, 0]
    assert class_positions(["Caf\u00e9", "hard-hat"], ["hard hat", "cafe\u0301"]) == [1, 0]


def test_merging_keeps_the_first_spelling():
    assert merge_names([["cat", "sofa"], ["Couch", "dog", "cat"]]) == (["cat", "sofa", "dog"], [[0, 1], [1, 2, 0]])


def test_matching_is_one_to_one_and_the_same_both_ways():
    pool = ["a", "A", "a b", "a_b", "ab", "sofa", "couch", "0", "1", "2", "class0", "tv"]
    generator = random.Random(0)
    for _ in range(500):
        ours = generator.sample(pool, generator.randint(1, 6))
        theirs = generator.sample(pool, generator.randint(1, 6))
        forwards = {(index, found) for index, found in enumerate(class_positions(ours, theirs)) if found >= 0}
        backwards = {(found, index) for index, found in enumerate(class_positions(theirs, ours)) if found >= 0}
        assert forwards == backwards
        assert {(ours.index(name), theirs.index(name)) for name in set(ours) & set(theirs)} <= forwards
