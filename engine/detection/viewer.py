"""The windows of `--view-img`. Only the main thread may use them."""

import os
import sys

import cv2
import numpy as np

from ...data.sources.find import Source
from ...utils.errors import InputError

ESCAPE = 27
STOP_KEYS = (ord("q"), ESCAPE)
NO_KEY = -1
POLL_MILLISECONDS = 50  # how often a still image's window is checked for having been closed


class Viewer:
    """One window for all files, and one for each live source."""

    def __init__(self) -> None:
        # Without a display, Qt ends the process instead of raising.
        if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
            raise InputError("--view-img needs a display, and there is none. Leave it out, and open the saved files")
        if not cv2.currentUIFramework():
            raise InputError("--view-img needs opencv-python; the OpenCV installed here is a headless build")
        self._titles: dict[Source | None, str] = {}

    def show(self, source: Source, picture: np.ndarray, wait: bool) -> bool:
        """Show (height, width, 3) RGB, until a key is pressed if `wait`. Return whether the user wants to go on."""
        title = self._window_for(source, picture)
        cv2.imshow(title, cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))
        while True:
            key = cv2.waitKey(POLL_MILLISECONDS if wait else 1)
            if key != NO_KEY:
                return key not in STOP_KEYS
            if self._closed(title):
                return False
            if not wait:
                return True

    def _window_for(self, source: Source, picture: np.ndarray) -> str:
        """Return the title of a source's window. A new window gets the size of `picture`."""
        owner = source if source.live else None
        if owner not in self._titles:
            title = f"{len(self._titles) + 1}: {source.label}" if source.live else "yolov3"
            height, width, _ = picture.shape
            cv2.namedWindow(title, cv2.WINDOW_NORMAL | cv2.WINDOW_KEEPRATIO)
            cv2.resizeWindow(title, width, height)
            self._titles[owner] = title
        return self._titles[owner]

    @staticmethod
    def _closed(title: str) -> bool:
        try:
            return cv2.getWindowProperty(title, cv2.WND_PROP_VISIBLE) == 0
        except cv2.error:  # Qt's answer once its last window is gone
            return True

    def close(self) -> None:
        cv2.destroyAllWindows()
