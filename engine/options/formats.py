"""The names of the export formats. They are read from file names, so that `--help` need not import torch."""

from pathlib import Path
from pkgutil import iter_modules

FORMATS_FOLDER = Path(__file__).parents[1] / "backends" / "formats"
FORMAT_NAMES = tuple(module.name for module in iter_modules([str(FORMATS_FOLDER)]))
