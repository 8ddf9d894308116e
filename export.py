"""Convert weights for deployment: `python export.py --weights best.pt --include onnx`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from yolov3.engine.options.base import run_command
from yolov3.engine.options.export import ExportOptions


def run(**options: Any) -> list[Path]:
    """Export, with options named as the flags. Returns the files, in the order of `include`."""
    checked = ExportOptions.from_keywords(options)
    from yolov3.engine.exporting.exporter import export_weights

    return export_weights(checked)


def main(argv: Sequence[str] | None = None) -> None:
    run_command(ExportOptions, run, argv, "yolov3.engine.exporting.exporter")


if __name__ == "__main__":
    main()
