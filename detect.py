"""Find objects in images, videos and streams.

python detect.py --weights best.pt --source photos/
python detect.py --weights best.pt --source clip.mp4 --track --save-csv
"""

import signal
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from yolov3.engine.options.base import run_command
from yolov3.engine.options.detect import DetectOptions

if TYPE_CHECKING:
    from yolov3.engine.detection.run import DetectionRun


def run(**options: Any) -> "DetectionRun":
    """Detect, with options named as the flags. Returns the run's `folder` and its counts of frames and detections."""
    checked = DetectOptions.from_keywords(options)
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
