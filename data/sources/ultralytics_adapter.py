"""The only module that touches `ultralytics`, for its tracker and its sample photos.

Importing that package goes online, installs packages and changes global state. So it is imported late, with the first
two turned off and the last undone.
"""

import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType, SimpleNamespace

import cv2
import numpy as np
import torch
from PIL import Image

from ...utils.columns import Detection
from ...utils.files import cache_folder
from ...utils.optional import require
from ...utils.torch_private import restoring_print_options

NO_TRACK = -1
LOST_TRACK_FRAMES = 30  # how long an object may go unseen and keep its id
MAX_MATCH_COST = 0.8  # 1 - IoU, between a box and the place where its track expects it
_PATCHED_FUNCTIONS = ((torch, "save"), (Image, "open"), (cv2, "imread"), (cv2, "imwrite"), (cv2, "imshow"))


def sample_photos() -> list[str]:
    """Return the photos that come with the package, without importing it."""
    spec = find_spec("ultralytics")
    if spec is None or spec.origin is None:
        return []
    return sorted(str(path) for path in Path(spec.origin).parent.glob("assets/*.jpg"))


@contextmanager
def _restoring_global_state() -> Iterator[None]:
    """Undo what importing ultralytics changes."""
    with ExitStack() as undo:
        undo.enter_context(warnings.catch_warnings())
        undo.enter_context(np.printoptions())
        undo.enter_context(restoring_print_options())
        undo.callback(_restore_environment, dict(os.environ))
        undo.callback(cv2.setNumThreads, cv2.getNumThreads())
        for module, name in _PATCHED_FUNCTIONS:
            undo.callback(setattr, module, name, getattr(module, name))
        yield


def _restore_environment(before: dict[str, str]) -> None:
    for name in os.environ.keys() - before.keys():
        del os.environ[name]
    os.environ.update(before)


@cache
def _tracking_modules() -> tuple[ModuleType, ModuleType]:
    """Return the modules of `BYTETracker` and of `Boxes`."""
    with suppress(OSError):  # ultralytics then uses a temporary folder
        cache_folder().mkdir(parents=True, exist_ok=True)
    with _restoring_global_state():
        os.environ.update(
            YOLO_OFFLINE="1",
            YOLO_AUTOINSTALL="false",
            YOLO_VERBOSE="false",
            YOLO_CONFIG_DIR=str(cache_folder()),  # its settings file stays out of the user's own
            RANK="-1",  # or it would wait for the other ranks of a process group
            LOCAL_RANK="-1",
        )
        require("ultralytics", "--track")
        return import_module("ultralytics.trackers.byte_tracker"), import_module("ultralytics.engine.results")


class Tracker:
    """ByteTrack over one sequence of frames. It follows positions, so an object keeps its id if its class flickers."""

    def __init__(self) -> None:
        require("lap", "--track")
        # Boxes have passed the user's own threshold already, so each may start a track.
        settings = SimpleNamespace(
            track_high_thresh=0.0,
            track_low_thresh=0.0,
            new_track_thresh=0.0,
            track_buffer=LOST_TRACK_FRAMES,
            match_thresh=MAX_MATCH_COST,
            fuse_score=False,
        )
        byte_tracker, results = _tracking_modules()
        self._tracker = byte_tracker.BYTETracker(settings)
        self._as_boxes = results.Boxes
        self._our_ids: dict[int, int] = {}

    def update(self, rows: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Return an id (n,) for each of the next frame's `Detection` rows: from 1, or NO_TRACK until a second sighting.

        Rows with identical coordinates are one object. `shape` is the frame's (height, width, ...).
        """
        height, width = shape[:2]
        _, first_rows, object_of_row = np.unique(rows[:, Detection.BOX], axis=0, return_index=True, return_inverse=True)
        objects = self._as_boxes(rows[first_rows], (height, width))
        ids = np.full(len(first_rows), NO_TRACK)
        for *_box, track_id, _confidence, _class, object_index in self._tracker.update(objects):
            # The tracker also spends ids on boxes that it never confirms; ours have no gaps.
            ids[int(object_index)] = self._our_ids.setdefault(int(track_id), len(self._our_ids) + 1)
        return ids[object_of_row.reshape(-1)]
