"""Convert weights for deployment: `python export.py --weights best.pt --include onnx`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from yolov3.engine.options.command import run_command
from yolov3.engine.options.export import ExportOptions
from yolov3.engine.options.signature import takes_options
from yolov3.engine.weights.as_files import weights_as_files


@takes_options(ExportOptions)
def run(**options: Any) -> list[Path]:
    """Convert weights for deployment. The options are named as the flags of export.py.

    Args:
        **options

    Returns:
        The path of each export, in the order of `include`.

    Raises:
        InputError: An option or a file is wrong, or an export does not agree with its source.

    Example:
        >>> from yolov3 import export
        >>> (path,) = export.run(weights="best.pt", include="onnx")
    """
    with weights_as_files(options, keep=True) as keywords:
        checked = ExportOptions.from_keywords(keywords)
        from yolov3.engine.exporting.exporter import export_weights

        return export_weights(checked)


def main(argv: Sequence[str] | None = None) -> None:
    run_command(ExportOptions, run, argv, "yolov3.engine.exporting.exporter")


if __name__ == "__main__":
    main()
