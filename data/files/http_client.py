"""The one HTTP client. A password in a URL goes to that URL's server and nowhere else, not even into a message."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING
from urllib.parse import unquote_to_bytes, urljoin, urlsplit

from ...utils.errors import InputError

if TYPE_CHECKING:  # requests is slow to import, and most runs never need it
    import requests

HTTP_SCHEMES = ("http", "https")
TIMEOUT_SECONDS = 30
MAX_REDIRECTS = 10
_BLOCK_BYTES = 2**18
_UNAUTHORIZED = 401
# Without compression, Content-Length and Range count the bytes of the file itself.
_HEADERS = {"User-Agent": "yolov3", "Accept-Encoding": "identity"}


class RequestFailed(InputError):
    """The network or the server failed. `status` is the HTTP status, or None if the server did not send one."""

    def __init__(self, shown: str, cause: str, status: int | None = None) -> None:
        super().__init__(f"{shown}: {cause}")
        self.cause = cause
        self.status = status


class Response:
    """A successful answer, whose body has not been read yet."""

    def __init__(self, response: "requests.Response", shown: str) -> None:
        self._body = response.raw
        self._shown = shown
        self.status = response.status_code
        self.headers: Mapping[str, str] = response.headers

    @property
    def content_type(self) -> str:
        """The media type in lower case, such as "image/png", or "" if the server states none."""
        return self.headers.get("Content-Type", "").partition(";")[0].strip().lower()

    @property
    def length(self) -> int | None:
        """The body's size in bytes, if the server states it."""
        stated = self.headers.get("Content-Length", "")
        return int(stated) if stated.isdecimal() else None

    def blocks(self) -> Iterator[bytes]:
        """Yield the body as it arrives. Raise RequestFailed if it is cut short."""
        while True:
            with _translated_errors(self._shown):
                block = self._body.read1(_BLOCK_BYTES)
            if not block:
                return
            yield block

    def read(self, limit: int) -> bytes:
        """Return the whole body. Raise InputError as soon as it is known to have more than `limit` bytes."""
        too_large = InputError(f"{self._shown}: is past the limit of {limit:,} bytes for such a file")
        if (self.length or 0) > limit:
            raise too_large
        body = bytearray()
        for block in self.blocks():
            body += block
            if len(body) > limit:
                raise too_large
        return bytes(body)


def scheme_of(text: str) -> str:
    """Return a URL's scheme in lower case, or "" for any other text."""
    match = re.match(r"([A-Za-z][A-Za-z0-9+]+)://", text)
    return match[1].lower() if match else ""


def public_address(url: str, with_path: bool = False) -> str:
    """Return the part of a URL that is safe to show. Cameras and RTMP servers take secrets in the path too."""
    address = url.partition("://")[2]
    authority, slash, path = re.split(r"[?#]", address)[0].partition("/")
    if ":" in authority and "@" in address.removeprefix(authority):  # perhaps a password with an unescaped / or ?
        return f"{scheme_of(url)}://hidden"
    site = f"{scheme_of(url)}://{authority.rpartition('@')[2]}"
    return site + slash + path if with_path else site


@contextmanager
def open_url(
    url: str,
    shown: str,
    *,
    method: str = "GET",
    headers: Mapping[str, str] | None = None,
    timeout: float = TIMEOUT_SECONDS,
) -> Iterator[Response]:
    """Request an HTTP(S) URL, and answer a Basic or Digest challenge with the user and password in it.

    `shown` stands for the URL in messages. A bad URL raises InputError, and a failed request raises RequestFailed.
    """
    import requests

    if scheme_of(url) not in HTTP_SCHEMES:
        raise InputError(f"{shown}: only http and https addresses are downloaded")
    with requests.Session() as session:
        session.headers.update({**_HEADERS, **(headers or {})})
        with _translated_errors(shown):
            response = _follow_redirects(session, method, url, timeout)
        with response:
            if not response.ok or response.is_redirect:
                status = response.status_code
                raise RequestFailed(shown, f"the server answered with HTTP status {status}", status)
            yield Response(response, shown)


def _follow_redirects(session: "requests.Session", method: str, url: str, timeout: float) -> "requests.Response":
    """Return the last answer. Left to itself, requests would answer the Digest challenge of any server on the way."""
    from requests.auth import AuthBase

    typed = urlsplit(url)
    url = typed._replace(netloc=typed.netloc.rpartition("@")[2]).geturl()
    own_site = _site(url)

    def send(address: str, auth: AuthBase | None) -> "requests.Response":
        # With no `auth` at all, requests would take one from ~/.netrc.
        return session.request(
            method, address, auth=auth or (lambda request: request), timeout=timeout, stream=True, allow_redirects=False
        )

    for _ in range(MAX_REDIRECTS + 1):
        response = send(url, None)
        may_sign_in = typed.username is not None and _site(url) == own_site
        if response.status_code == _UNAUTHORIZED and may_sign_in:
            response.close()
            response = send(url, _credentials(response, typed.username or "", typed.password or ""))
        target = session.get_redirect_target(response)
        if not target:
            break
        response.close()
        url = urljoin(url, target)
    return response


def _site(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.scheme, parts.netloc.lower()


def _credentials(challenge: "requests.Response", user: str, password: str) -> "requests.auth.AuthBase":
    """Return the answer to a challenge. Digest is preferred, since it does not reveal the password."""
    from requests.auth import HTTPBasicAuth, HTTPDigestAuth

    user_bytes = unquote_to_bytes(user)
    password_bytes = unquote_to_bytes(password)
    if "digest" in challenge.headers.get("WWW-Authenticate", "").lower():
        return HTTPDigestAuth(user_bytes.decode(), password_bytes.decode())
    return HTTPBasicAuth(user_bytes, password_bytes)  # as text, they would be sent in Latin-1


@contextmanager
def _translated_errors(shown: str) -> Iterator[None]:
    """Replace the libraries' errors, whose text can hold the whole URL."""
    from urllib3.exceptions import HTTPError

    try:
        yield
    except ValueError:
        raise InputError(f"{shown}: is not a valid HTTP address. Write a / in a password as %2F") from None
    except (OSError, HTTPError) as error:
        raise RequestFailed(shown, _cause(error)) from None


def _cause(error: BaseException) -> str:
    """Describe the system's own error, which the libraries wrap in several of theirs."""
    from http.client import IncompleteRead

    from requests import RequestException

    link: BaseException | None = error
    while link is not None:
        if isinstance(link, IncompleteRead):
            return "the connection closed before the end of the file"
        if isinstance(link, OSError) and not isinstance(link, RequestException):
            return f"cannot be read: {link.strerror or link}"
        link = link.__cause__ or link.__context__
    return "the server's answer is not HTTP"
