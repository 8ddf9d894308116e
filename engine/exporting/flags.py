"""Checking export.py's options against what the chosen formats can do, before any work is done."""

from ...utils.errors import InputError
from ...utils.optional import is_installed, missing_package, require
from ..backends.formats import format_named
from ..backends.record import ExportFormat, Precision
from ..options.base import flag
from ..options.export import ExportOptions
from ..options.formats import FORMAT_NAMES


def check_flags(options: ExportOptions) -> None:
    """Refuse an option that cannot act, and name any package that is missing."""
    # These change the input or the output, so no format may ignore them.
    for_every_format = {
        "nms": options.nms,
        "raw": options.raw,
        "dynamic": options.dynamic,
        "batch_size": options.batch_size != 1,
    }
    for option, is_set in for_every_format.items():
        unable = [name for name in options.include if name not in _formats_taking(option)]
        if is_set and unable:
            raise InputError(f"{flag(option)} is for --include {', '.join(_formats_taking(option))}, not {unable[0]}")

    for_some_format = {
        "int8": options.int8,
        "half": options.half,
        "simplify": options.simplify,
        "opset": "opset" in options.given,
    }
    for option, is_set in for_some_format.items():
        able = _formats_taking(option)
        if is_set and not set(able) & set(options.include):
            raise InputError(f"{flag(option)} has no effect without --include {' or '.join(able)}")

    precisions = {precision_of(format_named(name), options) for name in options.include}
    if options.half and "fp16" not in precisions:
        raise InputError("--half and --int8 contradict each other; give one")
    _require_packages(options)


def precision_of(record: ExportFormat, options: ExportOptions) -> Precision:
    """Return the lowest precision that was asked for and that this format has."""
    if options.int8 and "int8" in record.options:
        return "int8"
    if options.half and "half" in record.options:
        return "fp16"
    return "fp32"


def _formats_taking(option: str) -> list[str]:
    return [name for name in FORMAT_NAMES if option in format_named(name).options]


def _require_packages(options: ExportOptions) -> None:
    for name in options.include:
        record = format_named(name)
        for package in record.packages:
            require(package, f"--include {name}")
        for package in record.converter_packages:
            if not is_installed(package):
                raise missing_package(package, f"--include {name}")
        if options.int8:
            for package in record.int8_packages:
                require(package, "--int8")
    if options.simplify:
        require("onnxslim", "--simplify")
