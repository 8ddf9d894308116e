"""Reading from the URLs that a user gives as sources. Their passwords go to the server and nowhere else."""

import re
import shutil
import string
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException, HTTPResponse, IncompleteRead, InvalidURL
from pathlib import Path
from urllib import request
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urlsplit

import numpy as np

from ...utils.errors import InputError
from ..images import decode_image

TIMEOUT_SECONDS = 15
MAX_IMAGE_BYTES = 2**28
HTTP_SCHEMES = ("http", "https")
SCHEMES = (*HTTP_SCHEMES, "rtsp", "rtsps", "rtmp", "rtmps", "srt", "tcp", "udp")


def scheme_of(text: str) -> str:
    """Return a URL's scheme in lower case, or "" for any other text."""
    match = re.match(r"([A-Za-z][A-Za-z0-9+]+)://", text)
    return match[1].lower() if match else ""


def public_address(url: str, with_path: bool = False) -> str:
    """Return the part of a URL that is safe to show. Cameras and RTMP servers take secrets in the path too."""
    authority, path, query = re.fullmatch(r"([^/?#]*)([^?#]*)(.*)", url.partition("://")[2], re.DOTALL).groups()  # type: ignore[union-attr]
    if ":" in authority and "@" in path + query:  # perhaps a password with an unescaped / or ? in it
        authority, path = "hidden", ""
    return f"{scheme_of(url)}://{authority.rpartition('@')[2]}{path if with_path else ''}"


@contextmanager
def open_url(url: str, shown: str) -> Iterator[HTTPResponse]:
    """GET an HTTP(S) URL, answering a Basic or Digest challenge with the user and password in it.

    `shown` stands for it in errors.
    """
    try:
        parts = urlsplit(url)
        plain = parts._replace(netloc=parts.netloc.rpartition("@")[2])
        passwords = request.HTTPPasswordMgrWithDefaultRealm()
        if parts.username is not None:
            site = f"{plain.scheme}://{plain.netloc}"
            passwords.add_password(None, site, unquote(parts.username), unquote(parts.password or ""))
        opener = request.build_opener(request.HTTPBasicAuthHandler(passwords), request.HTTPDigestAuthHandler(passwords))
        opener.addheaders = [("User-Agent", "yolov3")]
        with opener.open(quote(plain.geturl(), safe=string.punctuation), timeout=TIMEOUT_SECONDS) as response:
            yield response
    except InputError:
        raise
    # The causes are dropped, because their text can hold the whole URL.
    except HTTPError as error:
        error.close()
        raise InputError(f"{shown}: the server answered with HTTP status {error.code}") from None
    except OSError as error:
        raise InputError(f"{shown}: cannot be read: {getattr(error, 'reason', error)}") from None
    except IncompleteRead:
        raise InputError(f"{shown}: the connection closed before the end of the file") from None
    except (InvalidURL, ValueError):
        raise InputError(f"{shown}: is not a valid HTTP address. Write a / in a password as %2F") from None
    except HTTPException:
        raise InputError(f"{shown}: the server's answer is not HTTP") from None


def fetch_image(url: str, shown: str) -> np.ndarray:
    """Return the image at an HTTP(S) URL as (height, width, 3) uint8 RGB. Nothing is saved."""
    with open_url(url, shown) as response:
        if (response.length or 0) > MAX_IMAGE_BYTES or len(
            data := response.read(MAX_IMAGE_BYTES + 1)
        ) > MAX_IMAGE_BYTES:
            raise InputError(f"{shown}: is past the limit of {MAX_IMAGE_BYTES:,} bytes for an image")
    return decode_image(data, shown)


def fetch_in_steps(url: str, shown: str, path: Path) -> Iterator[None]:
    """Save an HTTP(S) URL as `path`, yielding after each block so that the caller can give up."""
    with open_url(url, shown) as response, path.open("wb") as file:
        if (response.length or 0) > shutil.disk_usage(path.parent).free:
            raise InputError(f"{shown}: its {response.length:,} bytes do not fit in {path.parent}")
        while block := response.read1(2**20):
            file.write(block)
            yield
        if response.length:
            raise IncompleteRead(b"")
