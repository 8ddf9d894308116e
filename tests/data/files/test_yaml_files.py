import time

import pytest
from dataset_builders import write

from yolov3 import InputError
from yolov3.data.files.yaml_files import read_yaml

ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


def test_scalars_stay_as_typed(tmp_path):
    text = "\ufeffnames: [no, 007, 1e3, null, 12:30]\r\nlr0:\t1e-2 # rate\ntest:\nval: null\n"
    expected = {"names": ["no", "007", "1e3", "null", "12:30"], "lr0": "1e-2", "test": None, "val": None}
    assert read_yaml(write(tmp_path / "a.yaml", text)) == expected


def test_aliases_and_merges(tmp_path):
    text = "base: &base {a: 1, b: 2}\nb: 3\n<<: *base\n"
    assert read_yaml(write(tmp_path / "a.yaml", text)) == {"base": {"a": "1", "b": "2"}, "a": "1", "b": "3"}


def test_parsing_stops_at_the_limit_of_values(tmp_path, monkeypatch):
    monkeypatch.setattr("yolov3.data.files.yaml_files.MAX_YAML_VALUES", 10)
    assert len(read_yaml(write(tmp_path / "a.yaml", f"a: [{'x, ' * 8}]"))["a"]) == 8
    with pytest.raises(InputError, match="more than 10 values"):
        read_yaml(write(tmp_path / "a.yaml", "a:\n" + "- x\n" * 30 + "]not YAML"))


def test_an_empty_file_has_no_keys(tmp_path):
    assert read_yaml(write(tmp_path / "a.yaml", "# nothing yet\n")) == {}


@pytest.mark.parametrize(
    ("text", "mention"),
    [
        ("a: 1\nb: 2\na: 3", r"a.yaml:3: 'a' is given twice"),
        ("a: 1\nnames: [x, y\nb: 2", r"a.yaml:2: 'names: \[x, y'"),
        ("a: 1\nb:2\nc: 3", r"a.yaml:2: 'b:2'"),
        ('a: 1\npath: "C:\\Users\\me"', r"a.yaml:2: .*Windows paths"),
        ("- a\n- b", r"a.yaml:1: expected `key: value`"),
        ("a: !!python/name:os.getcwd ''", "not allowed"),
        ("a: 1\nb: café".encode("latin-1"), r"a.yaml:2: is not UTF-8"),
        ("a: &a [*a]", "refers to itself"),
        pytest.param("a: " + "[" * 100_000, "nested more than", id="deep"),
        pytest.param(ALIAS_BOMB, "expands to more than", id="aliases"),
        pytest.param("#" * 9_000_000, "past the limit", id="large"),
    ],
)
def test_faults_are_refused_quickly(tmp_path, text, mention):
    start = time.process_time()
    with pytest.raises(InputError, match=mention):
        read_yaml(write(tmp_path / "a.yaml", text))
    assert time.process_time() - start < 5
