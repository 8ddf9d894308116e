from pathlib import Path

import pytest

from yolov3.utils import files


@pytest.fixture
def locked(monkeypatch):
    """Names that refuse to be replaced, as on Windows, each for the given number of attempts."""
    refusals = {}
    replace = Path.replace

    def refusing_replace(self, target):
        if refusals.get(target.name):
            refusals[target.name] -= 1
            raise PermissionError(13, "Access is denied")
        return replace(self, target)

    monkeypatch.setattr(Path, "replace", refusing_replace)
    monkeypatch.setattr(files, "REPLACE_RETRY_SECONDS", (0, 0))
    return refusals


def test_a_file_that_is_being_read_is_replaced_a_moment_later(tmp_path, locked):
    locked["best.pt"] = 2
    files.write_text(tmp_path / "best.pt", "new")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("best.pt", "new")]


def test_a_table_open_in_a_spreadsheet_program_loses_no_row(tmp_path, locked, caplog):
    table = tmp_path / "results.csv"
    rows = [{"epoch": epoch} for epoch in range(4)]
    files.write_table(table, ["epoch"], rows[:1])
    locked["results.csv"] = 100
    files.write_table(table, ["epoch"], rows[:2])
    files.write_table(table, ["epoch"], rows[:3])
    assert (tmp_path / "results.latest.csv").read_text() == "epoch\n0\n1\n2\n"
    assert caplog.text.count("open in another program") == 1
    locked.clear()
    files.write_table(table, ["epoch"], rows)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("results.csv", "epoch\n0\n1\n2\n3\n")]
