"""Download a file over HTTP(S), resuming after interruptions."""

import json
import os
import re
import shutil
import time
from contextlib import suppress
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from filelock import FileLock
from tqdm import tqdm

from ...utils.console import log, progress
from ...utils.errors import InputError

TIMEOUT_SECONDS = 30
RETRY_SECONDS = (0.5, 2, 5)  # the pauses after failures that brought no new bytes
_BLOCK = 2**18
_BUSY = (408, 429, 500, 502, 503, 504)


class Unreachable(InputError):
    """The file could not be fetched; the user can still put it in place by hand."""

    def __init__(self, url: str, destination: Path, cause: object) -> None:
        self.cause = str(cause if isinstance(cause, HTTPError) else getattr(cause, "reason", cause))
        super().__init__(
            f"cannot download {url} ({self.cause}). Run again to resume, or fetch it elsewhere and save it as "
            f"{destination}"
        )


def download(url: str, destination: Path) -> Path:
    """Fetch `url` unless `destination` exists, and return `destination`, which is never a partial file.

    Of several processes that ask at once, one downloads and the others wait for it.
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
        raise InputError(f"cannot save {url} as {destination}: {error.strerror or error}") from error
    with suppress(OSError):  # whoever still waits on it finds the finished file
        lock.unlink()
    return destination


def remote_size(url: str, destination: Path) -> int | None:
    """Return the size that the server states, if it does. Raise Unreachable if there is no server."""
    try:
        with _request(url, "HEAD", {}) as response:
            return _stated_length(response)
    except HTTPError:  # some servers refuse HEAD alone
        return None
    except (OSError, HTTPException) as error:
        raise Unreachable(url, destination, error) from error


def partial_size(destination: Path) -> int:
    """Return how many bytes an interrupted download of `destination` has left to resume from."""
    partial = _partial(destination)
    return partial.stat().st_size if partial.exists() else 0


def require_space(folder: Path, size: int, purpose: str) -> None:
    """Refuse early if `folder`, which may not exist yet, lacks room for `size` bytes."""
    free = shutil.disk_usage(next(path for path in (folder, *folder.absolute().parents) if path.exists())).free
    if size > free:
        raise InputError(f"{purpose} needs {readable_size(size)} in {folder}, where {readable_size(free)} is free")


def readable_size(size: int) -> str:
    return tqdm.format_sizeof(size, "B")


def _partial(destination: Path) -> Path:
    return destination.with_name(f".{destination.name}.part")


def _request(url: str, method: str, headers: dict[str, str]) -> HTTPResponse:
    if not url.lower().startswith(("http://", "https://")):
        raise InputError(f"{url}: only http and https addresses are downloaded")
    try:
        return urlopen(
            Request(url, headers={"User-Agent": "yolov3", **headers}, method=method), timeout=TIMEOUT_SECONDS
        )
    except ValueError as error:
        raise InputError(f"{url}: is not a valid address: {error}") from error


def _stated_length(response: HTTPResponse) -> int | None:
    length = response.headers.get("Content-Length", "")
    return int(length) if length.isdecimal() else None


class _Transfer:
    """Fills a hidden partial file. A record beside it says which version of which URL those bytes are from."""

    def __init__(self, url: str, destination: Path) -> None:
        self.url, self.destination = url, destination
        self.partial = _partial(destination)
        self.record = self.partial.with_suffix(".version")

    def run(self) -> None:
        log.info(f"Downloading {self.url} to {self.destination}")
        most, failures, answered = partial_size(self.destination), 0, False
        while cause := self.attempt():
            size = partial_size(self.destination)
            answered = answered or size > most or isinstance(cause, HTTPError)
            failures, most = (0, size) if size > most else (failures, most)
            if not answered or failures == len(RETRY_SECONDS):  # being offline needs no second try
                raise Unreachable(self.url, self.destination, cause) from cause
            time.sleep(RETRY_SECONDS[failures])
            failures += 1
        self.partial.replace(self.destination)
        self.record.unlink()

    def attempt(self) -> Exception | None:
        """Fetch the rest of the file. Return the network's error if another try might do better."""
        try:
            response, start, total = self.connect()
        except (OSError, HTTPException) as error:
            if isinstance(error, HTTPError) and error.code not in _BUSY:
                raise Unreachable(self.url, self.destination, error) from error
            return error
        bar = progress(total=total, initial=start, desc=self.destination.name, unit="B", unit_scale=True)
        with response, bar:
            if response.headers.get_content_type() == "text/html":
                raise Unreachable(self.url, self.destination, "the server sent a web page, perhaps to sign in")
            require_space(self.destination.parent, (total or start) - start, f"Downloading {self.url}")
            with self.partial.open("ab" if start else "wb") as file:
                self.record.write_text(self.version(response, total))
                while True:
                    try:
                        block = response.read1(_BLOCK)
                    except (OSError, HTTPException) as error:
                        return error
                    if not block:
                        break
                    bar.update(file.write(block))
                file.flush()
                os.fsync(file.fileno())
                if total not in (None, file.tell()):
                    return ConnectionError(f"the connection closed after {file.tell():,} of {total:,} bytes")
        return None

    def connect(self) -> tuple[HTTPResponse, int, int | None]:
        """Return a response, the offset of its first byte, and the whole file's size if the server states it."""
        start = partial_size(self.destination)
        if start and self.record.exists():
            try:
                response = _request(self.url, "GET", {"Range": f"bytes={start}-"})
            except HTTPError as error:
                if error.code != 416:  # the file is now shorter than what we hold
                    raise
            else:
                if response.status == 200:
                    return response, 0, _stated_length(response)
                span = re.fullmatch(rf"bytes {start}-\d+/(\d+)", response.headers.get("Content-Range", ""))
                if span and self.record.read_text() == self.version(response, int(span[1])):
                    return response, start, int(span[1])
                response.close()
        response = _request(self.url, "GET", {})
        return response, 0, _stated_length(response)

    def version(self, response: HTTPResponse, total: int | None) -> str:
        return json.dumps([self.url, total, response.headers.get("ETag") or response.headers.get("Last-Modified")])
