"""Load this folder as the package `yolov3`, so that a checkout of any name needs no install."""

import runpy
import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

_spec = spec_from_file_location("yolov3", Path(__file__).resolve().with_name("__init__.py"))
assert _spec is not None and _spec.loader is not None
sys.modules["yolov3"] = module_from_spec(_spec)
_spec.loader.exec_module(sys.modules["yolov3"])

if __name__ == "__main__":
    runpy.run_module("yolov3", run_name="__main__")
