"""The export formats, one per module. To add a format, add a module here whose `FORMAT` is an `ExportFormat`.

The module's name is the word after `--include`. A module imports its optional packages late, with `require`.
"""

from importlib import import_module
from pathlib import Path

import torch

from ....utils.errors import InputError, as_input_error
from ...devices import PRECISION_NAMES, select_dtype
from ...options.formats import FORMAT_NAMES
from ...weights.formats import export_format
from ..base import Network
from ..record import ExportFormat


def format_named(name: str) -> ExportFormat:
    return import_module(f".{name}", __name__).FORMAT


def format_of(path: Path) -> ExportFormat | None:
    """Return the format of an export, or None for any other file."""
    if name := export_format(path):
        return format_named(name)
    # A folder may have been renamed, or the user may name the graph inside it.
    return next((record for record in map(format_named, FORMAT_NAMES) if record.graph_files(path)), None)


def open_export(record: ExportFormat, path: Path, device: torch.device, amp: str) -> Network:
    """Load an export. Its `metadata.names` is empty if the file holds none."""
    with as_input_error(path):
        network = record.open(path, device, amp)
    if amp not in ("auto", "off") and network.dtype != select_dtype(amp, device):
        raise InputError(f"{path} runs in {PRECISION_NAMES[network.dtype]} here, not {amp}; leave out --half and --amp")
    return network
