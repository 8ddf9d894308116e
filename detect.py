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


def main(argv: Sequence[str] | None = None) -> None:
    # `docker stop` and systemd then end a stream as Ctrl-C does, with its video playable.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        run_command(DetectOptions, run, argv, "yolov3.engine.detection.run")
    finally:
        signal.signal(signal.SIGTERM, previous)


if __name__ == "__main__":
    main()
