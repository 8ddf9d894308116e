"""The HTTP client, against servers on the loopback interface only."""

import base64
import hashlib
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import parse_http_list, parse_keqv_list

import pytest

from yolov3 import InputError
from yolov3.data.files.download import download
from yolov3.data.files.http_client import RequestFailed, open_url

PASSWORD = "pä/ss"
TYPED_PASSWORD = "p%C3%A4%2Fss"
CHALLENGES = {"/basic": 'Basic realm="r"', "/digest": 'Digest realm="r", nonce="n"'}


def md5(text):
    return hashlib.md5(text.encode()).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, _, query = self.path.partition("?")
        self.server.authorizations.append(self.headers["Authorization"])
        if path in CHALLENGES and not self.is_signed_in(path):
            self.answer(401, {"WWW-Authenticate": CHALLENGES[path]})
        elif path in ("/moved", "/loop"):
            self.answer(302, {"Location": query or "/loop"})
        elif path == "/cut":
            self.answer(200, {"Content-Length": 99})
        elif path == "/noise":
            self.wfile.write(b"noise\r\n")
        else:
            self.answer(404 if path == "/absent" else 200, {})

    def is_signed_in(self, path):
        kind, _, value = self.headers.get("Authorization", "").partition(" ")
        if path == "/basic":
            return value == base64.b64encode(f"me:{PASSWORD}".encode()).decode()
        expected = md5(f"{md5(f'me:r:{PASSWORD}')}:n:{md5(f'GET:{self.path}')}")  # RFC 2069
        return kind == "Digest" and parse_keqv_list(parse_http_list(value))["response"] == expected

    def answer(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"content")

    def log_message(self, *_):
        pass


@pytest.fixture
def start_server(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")

    def start():
        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        server.authorizations = []
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.private_url = server.url.replace("//", f"//me:{TYPED_PASSWORD}@")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        stack.callback(server.shutdown)
        return server

    with ExitStack() as stack:
        yield start


def get(url, limit=1000):
    with open_url(url, "shown") as response:
        return response.read(limit)


@pytest.mark.parametrize("path", ["/basic", "/digest", "/moved?/digest"])
def test_a_challenge_is_answered(start_server, path):
    server = start_server()
    assert get(server.private_url + path) == b"content"
    assert any(str(header).startswith("Basic") for header in server.authorizations) == (path == "/basic")


@pytest.mark.parametrize("path", CHALLENGES)
def test_a_password_does_not_follow_a_redirect_to_another_server(start_server, path):
    own, other = start_server(), start_server()
    with pytest.raises(RequestFailed, match="401"):
        get(f"{own.private_url}/moved?{other.url}{path}")
    assert other.authorizations == [None]


@pytest.mark.parametrize(
    ("path", "mention"),
    [("/absent", "status 404"), ("/cut", "closed before the end"), ("/noise", "not HTTP"), ("/loop", "status 302")],
)
def test_a_failure_is_named_without_the_url(start_server, path, mention):
    with pytest.raises(RequestFailed, match=f"^shown: [^/]*{mention}[^/]*$"):
        get(start_server().private_url + path)


@pytest.mark.parametrize(("path", "limit"), [("/cut", 98), ("/no-stated-length", 6)])
def test_a_body_past_the_limit_is_refused(start_server, path, limit):
    with pytest.raises(InputError, match="past the limit"):
        get(start_server().url + path, limit)


def test_a_download_neither_shows_nor_stores_its_secrets(start_server, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("yolov3.data.files.download.RETRY_SECONDS", ())
    with pytest.raises(InputError) as caught:
        download(f"{start_server().private_url}/cut?key={TYPED_PASSWORD}", tmp_path / "file")
    texts = [str(caught.value), *capsys.readouterr(), *(path.read_text() for path in tmp_path.iterdir())]
    assert TYPED_PASSWORD not in "".join(texts)
