"""The only module that touches `ultralytics`: its tracker, its screen capture and its sample photos.

Importing that package goes online, installs packages and changes global state, so it is imported late, with the first
two turned off and the last undone.
"""

import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from threading import Lock
from types import ModuleType, SimpleNamespace

import cv2
import numpy as np
from PIL import Image

from ...utils.errors import InputError
from ...utils.files import cache_folder
from ...utils.optional import require

_MODULES = ("trackers.byte_tracker", "engine.results", "data.loaders")
LOST_TRACK_FRAMES = 30  # how long an object may go unseen and keep its id
_importing = Lock()  # the screen is read in one thread and tracked in another


def sample_photos() -> list[str]:
    """Return the photos that come with the package, without importing it."""
    spec = find_spec("ultralytics")
    return sorted(map(str, Path(spec.origin).parent.glob("assets/*.jpg"))) if spec and spec.origin else []


@cache
def _imported() -> dict[str, ModuleType]:
    """Import all that we use of the package at once, so that there is one moment to guard."""
    import torch

    with _importing, ExitStack() as undo:
        environment = dict(os.environ)
        undo.enter_context(warnings.catch_warnings())
        undo.enter_context(np.printoptions())
        undo.callback(os.environ.update, environment)
        undo.callback(lambda: [os.environ.pop(name) for name in set(os.environ) - set(environment)])
        undo.callback(cv2.setNumThreads, cv2.getNumThreads())
        undo.callback(vars(torch._tensor_str.PRINT_OPTS).update, _print_options(torch._tensor_str.PRINT_OPTS))
        for owner, name in ((torch, "save"), (Image, "open"), (cv2, "imread"), (cv2, "imwrite"), (cv2, "imshow")):
            undo.callback(setattr, owner, name, getattr(owner, name))
        with suppress(OSError):  # ultralytics then falls back on a temporary folder
            cache_folder().mkdir(parents=True, exist_ok=True)
        os.environ.update(
            YOLO_OFFLINE="1",
            YOLO_AUTOINSTALL="false",
            YOLO_VERBOSE="false",
            YOLO_CONFIG_DIR=str(cache_folder()),  # its settings file stays out of the user's own
            RANK="-1",  # or it would wait for the other ranks of a process group
            LOCAL_RANK="-1",
        )
        require("ultralytics", "tracking or screen capture")
        return {name: import_module(f"ultralytics.{name}") for name in _MODULES}


def _print_options(options: object) -> dict[str, object]:
    return {name: getattr(options, name) for name in dir(options) if not name.startswith("_")}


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
            match_thresh=0.8,
            fuse_score=False,
        )
        self._tracker = _imported()["trackers.byte_tracker"].BYTETracker(settings)
        self._numbers: dict[int, int] = {}

    def update(self, rows: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Return an id (n,) for each of the next frame's (n, 6) rows: from 1, or -1 until a second sighting.

        Rows with identical coordinates are one object. `shape` is the frame's (height, width, ...).
        """
        _, first_rows, objects = np.unique(rows[:, :4], axis=0, return_index=True, return_inverse=True)
        ids = np.full(len(first_rows), -1)
        boxes = _imported()["engine.results"].Boxes(rows[first_rows], shape[:2])
        for *_, track, _, _, index in self._tracker.update(boxes):
            # The tracker also spends numbers on boxes that it never confirms; ours have no gaps.
            ids[int(index)] = self._numbers.setdefault(int(track), len(self._numbers) + 1)
        return ids[objects.reshape(-1)]


def screenshots(source: str) -> Iterator[np.ndarray]:
    """Yield (h, w, 3) BGR pictures of `screen [number] [left top width height]`, without end."""
    require("mss", "--source screen")
    from mss.exception import ScreenShotError

    try:
        loader = _imported()["data.loaders"].LoadScreenshots(source)
        with closing(loader.sct):
            for _, (picture,), _ in loader:
                yield picture
    except IndexError:
        raise InputError(f"{source}: there is no screen with that number") from None
    except ScreenShotError as error:
        raise InputError(f"{source}: cannot be captured: {error}") from error
