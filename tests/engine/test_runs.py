import os

from yolov3.engine.runs import newest_checkpoint


def write_run(folder, seconds_by_file):
    (folder / "weights").mkdir(parents=True)
    for name, seconds in seconds_by_file.items():
        (folder / name).touch()
        os.utime(folder / name, (seconds, seconds))


def test_the_newest_run_is_the_one_that_saved_last_even_if_its_best_is_old(tmp_path, caplog):
    write_run(tmp_path / "resumed", {"weights/best.pt": 10, "weights/last.pt": 30})
    write_run(tmp_path / "other", {"weights/best.pt": 20, "weights/last.pt": 20})
    assert newest_checkpoint("best.pt", tmp_path) == tmp_path / "resumed/weights/best.pt"
    assert not caplog.text


def test_an_older_runs_checkpoint_comes_with_the_reason(tmp_path, caplog):
    write_run(tmp_path / "exp", {"weights/best.pt": 10, "weights/last.pt": 10})
    write_run(tmp_path / "exp2", {"opt.yaml": 20})
    assert newest_checkpoint("best.pt", tmp_path) == tmp_path / "exp/weights/best.pt"
    assert "exp2, has no best.pt: it has not reached its first validation" in caplog.text
    assert newest_checkpoint("last.pt", tmp_path) == tmp_path / "exp/weights/last.pt"
    assert "exp2, has no last.pt" in caplog.text
