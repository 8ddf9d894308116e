"""Score a detector: `python val.py --weights best.pt`, or `val.run(weights="best.pt").ap`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from yolov3.engine.options.base import run_command
from yolov3.engine.options.val import ValOptions

if TYPE_CHECKING:
    from yolov3.utils.metrics.scores import Metrics


def run(**options: Any) -> "Metrics":
    """Validate with options named as the flags."""
    checked = ValOptions.from_keywords(options)
    from yolov3.engine.evaluation.run import validate

    return validate(checked)


def main(argv: Sequence[str] | None = None) -> None:
    run_command(ValOptions, run, argv, "yolov3.engine.evaluation.run")


if __name__ == "__main__":
    main()
