"""Fetching the images and videos that a user gives by URL."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from ...utils.errors import InputError
from ..files.http_client import HTTP_SCHEMES, open_url

TIMEOUT_SECONDS = 15
MAX_IMAGE_BYTES = 2**28
SCHEMES = (*HTTP_SCHEMES, "rtsp", "rtsps", "rtmp", "rtmps", "srt", "tcp", "udp")


def fetch_image_file(url: str, shown: str) -> bytes:
    """Return the bytes of the image at an HTTP(S) URL. `shown` stands for the URL in errors."""
    with open_url(url, shown, timeout=TIMEOUT_SECONDS) as response:
        return response.read(MAX_IMAGE_BYTES)


def fetch_in_steps(url: str, shown: str, path: Path) -> Iterator[None]:
    """Save an HTTP(S) URL as `path`, yielding after each block so that the caller can give up."""
    with open_url(url, shown, timeout=TIMEOUT_SECONDS) as response, path.open("wb") as file:
        if response.length and response.length > shutil.disk_usage(path.parent).free:
            raise InputError(f"{shown}: its {response.length:,} bytes do not fit in {path.parent}")
        for block in response.blocks():
            file.write(block)
            yield
