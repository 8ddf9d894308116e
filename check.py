"""Report a dataset's health before training: `python check.py --data data.yaml`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from yolov3.engine.options.check import CheckOptions
from yolov3.engine.options.command import run_command
from yolov3.engine.options.signature import takes_options
from yolov3.utils.errors import InputError, counted

if TYPE_CHECKING:
    from yolov3.engine.check import Report


@takes_options(CheckOptions)
def run(**options: Any) -> Report:
    """Report a dataset's health. The options are named as the flags of check.py.

    Args:
        **options

    Returns:
        The report. Faults in the dataset's files are listed in its `errors`, and are not raised.

    Raises:
        InputError: An option is wrong, or the dataset cannot be found.

    Example:
        >>> from yolov3 import check
        >>> report = check.run(data="my_dataset/")
        >>> print(report.errors, report.warnings)
    """
    checked = CheckOptions.from_keywords(options)
    from yolov3.engine.check import check_dataset

    return check_dataset(checked)


def _run_and_fail_on_errors(**options: Any) -> None:
    report = run(**options)
    if report.errors:
        raise InputError(f"the dataset has {counted(len(report.errors), 'error')}, listed in {report.file}")


def main(argv: Sequence[str] | None = None) -> None:
    run_command(CheckOptions, _run_and_fail_on_errors, argv, "yolov3.engine.check")


if __name__ == "__main__":
    main()
