import errno
import os
from pathlib import PurePosixPath, PureWindowsPath

from hypothesis import given, settings
from hypothesis import strategies as st

from yolov3.engine.output_names import class_folders, distinct, image_stems, safe_name

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def test_known_names():
    names = ["cell phone", "a/b", "a\\b", "..", "", "NUL", "Cat", "cat", "cat-2", "猫"]
    expected = ["cell phone", "a_b", "a_b-2", "__", "_", "_NUL", "Cat", "cat-3", "cat-2", "猫"]
    assert list(class_folders(dict(enumerate(names))).values()) == expected


@quick
@given(st.text() | st.text("./\\: C猫\udc80", max_size=300))
def test_any_text_becomes_one_part_of_a_path(text):
    name = safe_name(text * 9)
    assert PurePosixPath(name).parts == PureWindowsPath(name).parts == (name,)
    assert not name.startswith(".") and len(name.encode()) < 220


@quick
@given(
    st.lists(st.tuples(st.sampled_from(["a", "A", "a_1", "a-2", "a-x", "a-x_2", "a_1_1"]), st.booleans()), max_size=8)
)
def test_no_two_sources_share_a_label_file(sources):
    stems = distinct([name for name, _ in sources], ["x"] * len(sources), [clip for _, clip in sources])
    ends = [["_1", "_2"] if clip else [""] for _, clip in sources]
    labels = [(stem + end).lower() for stem, own in zip(stems, ends, strict=True) for end in own]
    assert len(set(labels)) == len(labels)


def test_a_stem_is_replaced_where_the_file_system_refuses_it(tmp_path, monkeypatch):
    mkdir = os.mkdir

    def as_on_exfat(path, *mode):
        if ":" in os.path.basename(path):
            raise OSError(errno.EINVAL, "Invalid argument")
        mkdir(path, *mode)

    monkeypatch.setattr(os, "mkdir", as_on_exfat)
    assert image_stems(["in/12:00.png", "in/12_00.png"], tmp_path) == ["12_00", "12_00-png"]
    assert not list(tmp_path.iterdir())


def test_equal_stems_keep_their_folders(tmp_path):
    assert image_stems(["/in/a/1.png", "/in/b/c/1.png", "/in/2.png"], tmp_path) == ["a/1", "b/c/1", "2"]
