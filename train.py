"""Train a detector: `python train.py --data coco.yaml`, or `train.run(data="coco.yaml", epochs=3)`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from yolov3.engine.options.command import run_command
from yolov3.engine.options.signature import takes_options
from yolov3.engine.options.train import TrainOptions
from yolov3.engine.weights.as_files import weights_as_files

if TYPE_CHECKING:
    from yolov3.engine.training.callbacks import Callbacks, TrainResult


@takes_options(TrainOptions)
def run(callback: Callbacks | None = None, **options: Any) -> TrainResult:
    """Train a detector. The options are named as the flags of train.py.

    Args:
        callback: A `yolov3.Callback`, which follows the run and can stop it; a function, which gets each epoch's row
            of results.csv as a dict; or a list of them.
        **options

    Returns:
        The run's `folder`, its `best` and `last` weights, and the best epoch's `metrics`.

    Raises:
        InputError: An option or a file is wrong. The message names the cause.

    Example:
        >>> from yolov3 import train
        >>> result = train.run(data="data.yaml", weights="yolov3-tiny.pt", epochs=30)
        >>> print(result.best, result.metrics["ap50"])
    """
    with weights_as_files(options, keep=bool(options.get("evolve"))) as keywords:
        checked = TrainOptions.from_keywords(keywords)
        from yolov3.engine.training.launch import launch

        return launch(checked, callback)


def main(argv: Sequence[str] | None = None) -> None:
    run_command(TrainOptions, run, argv, "yolov3.engine.training.launch")


if __name__ == "__main__":
    main()
