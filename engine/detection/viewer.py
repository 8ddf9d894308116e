"""The windows of `--view-img`. Only the main thread may use them."""

import os
import sys

import cv2
import numpy as np

from ...data.sources.find import Source
from ...utils.errors import InputError

_STOP_KEYS = (ord("q"), 27)  # 27 is Escape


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
        """Show (h, w, 3) RGB, until a key is pressed if `wait`. Return whether the user wants to go on."""
        window = source if source.live else None
        if window not in self._titles:
            self._titles[window] = f"{len(self._titles) + 1}: {source.label}" if source.live else "yolov3"
            cv2.namedWindow(self._titles[window], cv2.WINDOW_NORMAL | cv2.WINDOW_KEEPRATIO)
            cv2.resizeWindow(self._titles[window], picture.shape[1], picture.shape[0])
        cv2.imshow(self._titles[window], cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))
        while (key := cv2.waitKey(50 if wait else 1)) < 0:
            if self._closed(self._titles[window]):
                return False
            if not wait:
                break
        return key not in _STOP_KEYS

    @staticmethod
    def _closed(title: str) -> bool:
        try:
            return cv2.getWindowProperty(title, cv2.WND_PROP_VISIBLE) == 0
        except cv2.error:  # Qt's answer once its last window is gone
            return True

    def close(self) -> None:
        cv2.destroyAllWindows()
