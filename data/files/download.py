"""Download a file over HTTP(S), resuming after interruptions."""

import hashlib
import json
import os
import re
import shutil
import time
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

from filelock import FileLock
from tqdm import tqdm

from ...utils.console import log, progress
from ...utils.errors import InputError
from .http_client import RequestFailed, Response, open_url, public_address

RETRY_SECONDS = (0.5, 2, 5)  # the pauses after failures that brought no new bytes
_BUSY_STATUSES = (408, 429, 500, 502, 503, 504)


class Unreachable(InputError):
    """The file could not be fetched. The user can still put it in place by hand."""

    def __init__(self, url: str, destination: Path, cause: str) -> None:
        self.cause = cause
        super().__init__(
            f"cannot download {shown_url(url)} ({cause}). Run again to resume, or fetch it elsewhere and save it as "
            f"{destination}"
        )


def download(url: str, destination: Path) -> Path:
    """Fetch `url` unless `destination` exists, and return `destination`, which is never a partial file.

    If several processes ask at once, one downloads and the others wait for it.
    """
    if destination.exists():
        return destination
    lock = destination.with_name(f".{destination.name}.lock")
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(lock):
            if not destination.exists():
                _Transfer(url, destination).run()
    except OSError as error:
        raise InputError(f"cannot save {shown_url(url)} as {destination}: {error.strerror or error}") from error
    with suppress(OSError):  # whoever still waits on it finds the finished file
        lock.unlink()
    return destination


def shown_url(url: str) -> str:
    """Return a download's address without its password or its query, which often holds a key."""
    return public_address(url, with_path=True)


def remote_size(url: str, destination: Path) -> int | None:
    """Return the size that the server states, if it does. Raise Unreachable if there is no server."""
    try:
        with open_url(url, shown_url(url), method="HEAD") as response:
            return response.length
    except RequestFailed as error:
        if error.status is None:
            raise Unreachable(url, destination, error.cause) from error
        return None  # some servers refuse HEAD alone


def partial_size(destination: Path) -> int:
    """Return how many bytes an interrupted download of `destination` has left to resume from."""
    partial = _partial(destination)
    return partial.stat().st_size if partial.exists() else 0


def require_space(folder: Path, size: int, purpose: str) -> None:
    """Refuse early if `folder`, which may not exist yet, lacks room for `size` bytes."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    free = shutil.disk_usage(existing).free
    if size > free:
        raise InputError(f"{purpose} needs {readable_size(size)} in {folder}, where {readable_size(free)} is free")


def readable_size(size: int) -> str:
    """Return a number of bytes as text such as "1.50GB"."""
    return tqdm.format_sizeof(size, "B")


def _partial(destination: Path) -> Path:
    return destination.with_name(f".{destination.name}.part")


class _Transfer:
    """Fills a hidden partial file. A record beside it says which version of which URL those bytes are from."""

    def __init__(self, url: str, destination: Path) -> None:
        self.url = url
        self.shown = shown_url(url)
        self.destination = destination
        self.partial = _partial(destination)
        self.record = self.partial.with_suffix(".version")

    def run(self) -> None:
        log.info(f"Downloading {self.shown} to {self.destination}")
        largest_size = partial_size(self.destination)
        failures = 0
        has_answered = False
        while error := self._attempt():
            size = partial_size(self.destination)
            if size > largest_size:
                largest_size = size
                failures = 0
                has_answered = True
            if error.status is not None:
                has_answered = True
            if not has_answered or failures == len(RETRY_SECONDS):  # being offline needs no second try
                raise Unreachable(self.url, self.destination, error.cause) from error
            time.sleep(RETRY_SECONDS[failures])
            failures += 1
        self.partial.replace(self.destination)
        self.record.unlink()

    def _attempt(self) -> RequestFailed | None:
        """Fetch the rest of the file. Return the network's error if another try might do better."""
        try:
            if not self._resume():
                with open_url(self.url, self.shown) as response:
                    self._save(response, 0, response.length)
        except RequestFailed as error:
            if error.status is None or error.status in _BUSY_STATUSES:
                return error
            raise Unreachable(self.url, self.destination, error.cause) from error
        return None

    def _resume(self) -> bool:
        """Complete the partial file. Return False if there is none, or if the server's file has changed since."""
        start = partial_size(self.destination)
        if not start or not self.record.exists():
            return False
        try:
            with open_url(self.url, self.shown, headers={"Range": f"bytes={start}-"}) as response:
                if response.status == HTTPStatus.OK:  # this server sends only whole files
                    self._save(response, 0, response.length)
                    return True
                span = re.fullmatch(rf"bytes {start}-\d+/(?P<total>\d+)", response.headers.get("Content-Range", ""))
                if not span:
                    return False
                total = int(span["total"])
                if self.record.read_text() != self._version(response, total):
                    return False
                self._save(response, start, total)
                return True
        except RequestFailed as error:
            if error.status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # the file is now shorter than our part
                return False
            raise

    def _save(self, response: Response, start: int, total: int | None) -> None:
        """Write a body that begins at byte `start` of a file of `total` bytes."""
        if response.content_type == "text/html":
            raise Unreachable(self.url, self.destination, "the server sent a web page, perhaps to sign in")
        if total:
            require_space(self.destination.parent, total - start, f"Downloading {self.shown}")
        bar = progress(total=total, initial=start, desc=self.destination.name, unit="B", unit_scale=True)
        with bar, self.partial.open("ab" if start else "wb") as file:
            self.record.write_text(self._version(response, total))
            for block in response.blocks():
                bar.update(file.write(block))
            file.flush()
            os.fsync(file.fileno())
            if total is not None and file.tell() != total:
                raise RequestFailed(self.shown, f"the connection closed after {file.tell():,} of {total:,} bytes")

    def _version(self, response: Response, total: int | None) -> str:
        """Return a digest, since the URL may hold a password."""
        revision = response.headers.get("ETag") or response.headers.get("Last-Modified")
        return hashlib.sha256(json.dumps([self.url, total, revision]).encode()).hexdigest()
