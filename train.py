"""Train a detector: `python train.py --data coco.yaml`, or `train.run(data="coco.yaml", epochs=3)`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from yolov3.engine.options.base import run_command
from yolov3.engine.options.train import TrainOptions

if TYPE_CHECKING:
    from yolov3.engine.training.launch import TrainResult
    from yolov3.engine.training.reporting import Callback


def run(callback: "Callback | None" = None, **options: Any) -> "TrainResult":
    """Train with options named as the flags. `callback` gets each epoch's row of results.csv as a dict."""
    checked = TrainOptions.from_keywords(options)
    from yolov3.engine.training.launch import launch

    return launch(checked, callback)


def main(argv: Sequence[str] | None = None) -> None:
    run_command(TrainOptions, run, argv, "yolov3.engine.training.launch")


if __name__ == "__main__":
    main()
