"""Capturing the screen, with mss."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from ...utils.errors import InputError
from ...utils.optional import require

SCREEN_PATTERN = re.compile(r"screen( +-?[0-9]+)*")
ALL_SCREENS = 0  # mss numbers single screens from 1


class Region(NamedTuple):
    """A part of a screen, in pixels from its top left corner."""

    left: int
    top: int
    width: int
    height: int


def parse_screen(text: str) -> tuple[int, Region | None]:
    """Return the screen's number and the region of `screen [NUMBER] [LEFT TOP WIDTH HEIGHT]`."""
    match [int(word) for word in text.split()[1:]]:
        case []:
            return ALL_SCREENS, None
        case [number]:
            return number, None
        case [left, top, width, height] if min(width, height) > 0:
            return ALL_SCREENS, Region(left, top, width, height)
        case [number, left, top, width, height] if min(width, height) > 0:
            return number, Region(left, top, width, height)
    raise InputError(f"{text}: write screen, 'screen NUMBER' or 'screen NUMBER LEFT TOP WIDTH HEIGHT'")


def screenshots(text: str) -> Iterator[np.ndarray]:
    """Yield (height, width, 3) uint8 RGB pictures of the screen or region that `text` names, without end."""
    mss = require("mss", "--source screen")
    number, region = parse_screen(text)
    open_screens = getattr(mss, "MSS", None) or mss.mss  # its name before mss 10.2
    try:
        with open_screens() as capture:
            if not 0 <= number < len(capture.monitors):
                raise InputError(f"{text}: there is no screen with that number")
            area = capture.monitors[number]
            if region:
                on_desktop = region._replace(left=area["left"] + region.left, top=area["top"] + region.top)
                area = on_desktop._asdict()
            while True:
                yield cv2.cvtColor(np.asarray(capture.grab(area)), cv2.COLOR_BGRA2RGB)
    except mss.ScreenShotError as error:
        raise InputError(f"{text}: cannot be captured: {error}") from error
