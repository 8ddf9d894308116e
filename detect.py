"""Find objects in images, videos and streams.

python detect.py --weights best.pt --source photos/
python detect.py --weights best.pt --source clip.mp4 --track --save-csv
"""

from __future__ import annotations

import signal
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from yolov3.engine.options.command import run_command
from yolov3.engine.options.detect import DetectOptions
from yolov3.engine.options.signature import takes_options
from yolov3.engine.weights.as_files import weights_as_files
from yolov3.utils.process import termination_signals

if TYPE_CHECKING:
    from yolov3.engine.detection.run import DetectionRun


@takes_options(DetectOptions)
def run(**options: Any) -> DetectionRun:
    """Find objects in images, videos and streams. The options are named as the flags of detect.py.

    Args:
        **options

    Returns:
        The run's `folder`, and its counts of `frames` and `detections`.

    Raises:
        InputError: An option or a file is wrong. If one source cannot be read, the others are done first.

    Example:
        >>> from yolov3 import detect
        >>> run = detect.run(weights="best.pt", source="clip.mp4", track=True, save_json=True)
        >>> print(run.folder, run.detections)
    """
    with weights_as_files(options) as keywords:
        checked = DetectOptions.from_keywords(keywords)
        from yolov3.engine.detection.run import detect

        return detect(checked)


def _stop(_number: int, _frame: object) -> None:
    """Stop once. A closing terminal sends its signal twice, and the second would cut the video's ending short."""
    for number in termination_signals():
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def main(argv: Sequence[str] | None = None) -> None:
    # `docker stop`, systemd and a closed terminal then end a stream as Ctrl-C does, with its video playable.
    previous = {number: signal.signal(number, _stop) for number in termination_signals()}
    try:
        run_command(DetectOptions, run, argv, "yolov3.engine.detection.run")
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


if __name__ == "__main__":
    main()
