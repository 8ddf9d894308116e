"""Report a dataset's health before training: `python check.py --data data.yaml`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from yolov3.engine.options.base import run_command
from yolov3.engine.options.check import CheckOptions
from yolov3.utils.errors import InputError

if TYPE_CHECKING:
    from yolov3.engine.check import Report


def run(**options: Any) -> "Report":
    """Check a dataset, with options named as the flags. Faults in its files are returned in `errors`, not raised."""
    from yolov3.engine.check import check_dataset

    return check_dataset(CheckOptions.from_keywords(options))


def _run_and_fail_on_errors(**options: Any) -> None:
    report = run(**options)
    if count := len(report.errors):
        raise InputError(f"the dataset has {count:,} error{'s' * (count > 1)}, listed in {report.file}")


def main(argv: Sequence[str] | None = None) -> None:
    run_command(CheckOptions, _run_and_fail_on_errors, argv, "yolov3.engine.check")


if __name__ == "__main__":
    main()
