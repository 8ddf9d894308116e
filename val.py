"""Score a detector: `python val.py --weights best.pt`, or `val.run(weights="best.pt").ap`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from yolov3.engine.options.command import run_command
from yolov3.engine.options.signature import takes_options
from yolov3.engine.options.val import ValOptions
from yolov3.engine.weights.as_files import weights_as_files

if TYPE_CHECKING:
    from yolov3.utils.metrics.scores import Metrics


@takes_options(ValOptions)
def run(**options: Any) -> Metrics:
    """Score a detector on a dataset. The options are named as the flags of val.py.

    Args:
        **options

    Returns:
        The scores: `ap`, `ap50`, `precision` and `recall`, and the same per class in `classes`. It also holds each
        image's `detections`, the run's `folder` and, with `compare`, the `comparison`.

    Raises:
        InputError: An option or a file is wrong. The message names the cause.

    Example:
        >>> from yolov3 import val
        >>> metrics = val.run(weights="best.pt", data="data.yaml")
        >>> print(metrics.ap, metrics.ap50)
    """
    with weights_as_files(options) as keywords:
        checked = ValOptions.from_keywords(keywords)
        from yolov3.engine.evaluation.run import validate

        return validate(checked)


def main(argv: Sequence[str] | None = None) -> None:
    run_command(ValOptions, run, argv, "yolov3.engine.evaluation.run")


if __name__ == "__main__":
    main()
