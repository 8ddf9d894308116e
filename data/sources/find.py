"""From what a user typed after `--source` to a list of images, videos and live streams."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

from PIL import Image

from ...utils.errors import InputError
from ..files.paths import Finder, join, suffix, tidy
from ..files.text import read_text
from ..images import HEIC_SUFFIXES, IMAGE_SUFFIXES
from ..limits import MAX_LIST_BYTES
from .urls import HTTP_SCHEMES, SCHEMES, open_url, public_address, scheme_of

VIDEO_SUFFIXES = frozenset(".3gp .asf .avi .flv .m4v .mkv .mov .mp4 .mpeg .mpg .mts .ogv .ts .webm .wmv".split())
LIST_SUFFIXES = (".txt", ".streams")
_CAMERA = re.compile(r"(?:/dev/video)?([0-9]{1,3})")
_SCREEN = re.compile(r"screen((?: +-?[0-9]+)*)")


@dataclass(eq=False)
class Source:
    """One image, video or live feed. A "broken" one is an entry that could not be found, and has a `problem`."""

    kind: Literal["image", "video", "stream", "camera", "screen", "broken"]
    location: str  # what is opened. It may hold a password: show `label` instead
    label: str
    stem: str = ""  # what its outputs are called, before clashes are settled
    suffix: str = ""
    endless: bool = False  # its end is a fault, to be met by connecting again
    segmented: bool = False  # HLS: its frames arrive several seconds' worth at a time
    problem: str = ""

    def __repr__(self) -> str:
        return f"Source({self.kind}, {self.label})"

    @property
    def live(self) -> bool:
        return self.kind in ("stream", "camera", "screen")

    @property
    def local(self) -> bool:
        return self.kind in ("image", "video") and not scheme_of(self.location)


def find_sources(typed: Sequence[str]) -> list[Source]:
    """Expand files, folders, globs, list files, URLs, camera numbers and `screen`, in order and without repeats.

    A path that exists is always that path, so a folder may be called `screenshots`, `screen` or `0`.
    """
    found: dict[str, Source] = {}
    for text in typed:
        path = os.path.expanduser(text)
        is_list = suffix(path) in LIST_SUFFIXES and os.path.isfile(path)
        for source in _listed(path) if is_list else _expand(path, devices=True):
            found.setdefault(os.path.abspath(source.location) if source.local else source.location, source)
    if not found:
        raise InputError("--source needs at least one image, video or stream")
    # Without their paths, one recorder's channels would look alike in the log and the tables.
    seen: Counter[str] = Counter()
    for source in found.values():
        seen[source.label] += 1
        source.label += f" ({seen[source.label]})" if seen[source.label] > 1 else ""
    return list(found.values())


def _expand(text: str, devices: bool) -> list[Source]:
    if scheme_of(text):
        return [_url(text)]
    if os.path.isfile(text):
        return [_file(text)]
    if os.path.isdir(text):
        listing = Finder().listing(text)
        advice = f". For its subfolders, use '{os.path.join(text, '**', '*')}'" if listing.folders else ""
        return _media([os.path.join(text, name) for name in listing.files], f"{text}: has no images or videos{advice}")
    if devices and (camera := _CAMERA.fullmatch(text)):
        number = str(int(camera[1]))
        return [Source("camera", number, f"camera {number}", number, endless=True)]
    if devices and (screen := _SCREEN.fullmatch(text)):
        numbers = [int(word) for word in screen[1].split()]
        if len(numbers) not in (0, 1, 4, 5) or (len(numbers) > 1 and min(numbers[-2:]) < 1):
            raise InputError(f"{text}: write screen, 'screen NUMBER' or 'screen NUMBER LEFT TOP WIDTH HEIGHT'")
        return [Source("screen", " ".join(text.split()), text, "screen")]
    shown = re.sub(r":.*@", ":...@", text) or "''"  # a mistyped URL
    if any(sign in text for sign in "*?["):
        return _media(glob.glob(text, recursive=True), f"{shown}: matches no image or video")
    raise InputError(f"{shown}: no such file or folder")


def _media(paths: Sequence[str], if_none: str) -> list[Source]:
    """Keep the images and videos, with frame2 before frame10."""

    def natural_order(path: str) -> list[str | int]:
        return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", path))]

    known = IMAGE_SUFFIXES | HEIC_SUFFIXES | VIDEO_SUFFIXES
    media = sorted(
        (path for path in sorted(paths) if suffix(path) in known and not os.path.isdir(path)), key=natural_order
    )
    if not media:
        raise InputError(if_none)
    return [_file(path) if os.path.isfile(path) else _broken(path, f"{path}: is not a file") for path in media]


def _file(path: str) -> Source:
    stem, ending = os.path.splitext(os.path.basename(path))
    moving = ending.lower() in VIDEO_SUFFIXES or (ending.lower() == ".gif" and _is_animated(path))
    return Source("video" if moving else "image", path, _printable(path), stem, ending)


def _is_animated(path: str) -> bool:
    try:
        with Image.open(path, formats=["GIF"]) as image:
            return getattr(image, "is_animated", False)
    except Exception:  # whatever the damage is, the decoder reports it in its turn
        return False


def _broken(location: str, problem: str) -> Source:
    return Source("broken", location, "", problem=_printable(problem))


def _printable(text: str) -> str:
    """A file's name need not be valid Unicode, but logs and tables must be."""
    return text.encode(errors="backslashreplace").decode()


def _url(url: str) -> Source:
    scheme, host = scheme_of(url), public_address(url)
    if scheme not in SCHEMES:
        raise InputError(f"{host}: a source's URL starts with one of {', '.join(SCHEMES)}")
    url = scheme + url[len(scheme) :]
    stream = Source("stream", url, host, re.sub(r"[^\w.-]+", "_", host.partition("://")[2]), endless=True)
    if scheme not in HTTP_SCHEMES:
        return stream
    address = public_address(url, with_path=True)
    stem, ending = os.path.splitext(unquote(address.rpartition("/")[2]))
    if (
        ending.lower() not in IMAGE_SUFFIXES | VIDEO_SUFFIXES or "=" in address
    ):  # some cameras put user=...&pw=... there
        address, stem, ending = host, stream.stem, ""
    # Only the server knows: cameras also serve their endless streams as video.jpg and live.mp4.
    try:
        with open_url(url, address) as response:
            content, has_length = response.headers.get_content_type(), response.length is not None
    except InputError as error:
        return _broken(url, str(error))
    stream.segmented = content.endswith("mpegurl")
    if stream.segmented or content.startswith("multipart/"):
        return stream
    if content == "text/html":
        return _broken(url, f"{address}: is a web page, not an image, a video or a stream")
    if content.startswith("image/") or ending.lower() in IMAGE_SUFFIXES:
        return Source("image", url, address, stem, ending)
    if has_length and (content.startswith("video/") or ending):
        return Source("video", url, address, stem, ending)
    stream.endless = False  # connecting again could replay it from the start
    return stream


def _listed(file: str) -> Iterator[Source]:
    """Read one source a line. A relative path starts from the list's folder, or else from the current one."""
    lines = enumerate(map(str.strip, read_text(file, MAX_LIST_BYTES).splitlines()), 1)
    entries = {number: line for number, line in lines if line and line[0] != "#"}
    if not entries:
        raise InputError(f"{file}: lists no sources")
    for number, line in entries.items():
        text = line.strip('"')
        # In a .txt, a bare number is an image's id far more often than it is a camera.
        devices = suffix(file) == ".streams"
        if not (scheme_of(text) or (devices and (_CAMERA.fullmatch(text) or _SCREEN.fullmatch(text)))):
            places = [join(base, form) for form in (text, tidy(text)) for base in (str(Path(file).parent), "")]
            text = next(
                (place for place in places if os.path.exists(place) or any(glob.iglob(place, recursive=True))), text
            )
        try:
            yield from _expand(text, devices)
        except InputError as error:
            yield _broken(f"{file}:{number}", f"{file}:{number}: {error}")
