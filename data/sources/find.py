"""From what a user typed after `--source` to a list of images, videos and live streams."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal
from urllib.parse import unquote

from PIL import Image

from ...utils.errors import InputError
from ..files.finder import Finder
from ..files.http_client import HTTP_SCHEMES, open_url, public_address, scheme_of
from ..files.paths import join, suffix, tidy
from ..files.text import read_text
from ..images import HEIC_SUFFIXES, IMAGE_SUFFIXES
from ..limits import MAX_LIST_BYTES
from .screen import SCREEN_PATTERN, parse_screen
from .urls import SCHEMES, TIMEOUT_SECONDS

VIDEO_SUFFIXES = frozenset(".3gp .asf .avi .flv .m4v .mkv .mov .mp4 .mpeg .mpg .mts .ogv .ts .webm .wmv".split())
LIST_SUFFIXES = (".txt", ".streams")
_MEDIA_SUFFIXES = IMAGE_SUFFIXES | HEIC_SUFFIXES | VIDEO_SUFFIXES
_CAMERA_PATTERN = re.compile(r"(?:/dev/video)?(?P<number>[0-9]{1,3})")


@dataclass(eq=False)
class Source:
    """One image, video or live feed. A "broken" one is an entry that could not be found, and has a `problem`."""

    kind: Literal["image", "video", "stream", "camera", "screen", "broken"]
    location: str  # what is opened. It may hold a password: show `label` instead
    label: str
    stem: str = ""  # the name of its outputs, unless another source has the same
    suffix: str = ""
    endless: bool = False  # if it ends, the connection was lost and is opened again
    segmented: bool = False  # HLS: several seconds of frames arrive at a time
    problem: str = ""

    def __repr__(self) -> str:
        return f"Source({self.kind}, {self.label})"

    @property
    def live(self) -> bool:
        return self.kind in ("stream", "camera", "screen")

    @property
    def local(self) -> bool:
        """Whether it is a file on this machine."""
        return self.kind in ("image", "video") and not scheme_of(self.location)


def find_sources(typed: Sequence[str]) -> list[Source]:
    """Expand files, folders, globs, list files, URLs, camera numbers and `screen`, in order and without repeats.

    A path that exists is always that path, so a folder may be called `screenshots`, `screen` or `0`.
    """
    by_location: dict[str, Source] = {}
    for text in typed:
        path = os.path.expanduser(text)
        is_list = suffix(path) in LIST_SUFFIXES and os.path.isfile(path)
        expanded = _read_list(path) if is_list else _expand(path, allow_devices=True)
        for source in expanded:
            location = os.path.abspath(source.location) if source.local else source.location
            by_location.setdefault(location, source)
    if not by_location:
        raise InputError("--source needs at least one image, video or stream")
    sources = list(by_location.values())
    _number_repeated_labels(sources)
    return sources


def _number_repeated_labels(sources: Sequence[Source]) -> None:
    """A stream's label has no path, so one recorder's channels would look alike in the log and the tables."""
    seen: Counter[str] = Counter()
    for source in sources:
        seen[source.label] += 1
        if seen[source.label] > 1:
            source.label += f" ({seen[source.label]})"


def _expand(text: str, allow_devices: bool) -> list[Source]:
    if scheme_of(text):
        return [_url(text)]
    if os.path.isfile(text):
        return [_file(text)]
    if os.path.isdir(text):
        return _folder(text)
    if allow_devices and (device := _device(text)):
        return [device]

    shown = re.sub(r":.*@", ":...@", text) or "''"  # it may be a mistyped URL with a password
    if not any(wildcard in text for wildcard in "*?["):
        raise InputError(f"{shown}: no such file or folder")
    sources = _media_among(glob.glob(text, recursive=True))
    if not sources:
        raise InputError(f"{shown}: matches no image or video")
    return sources


def _folder(path: str) -> list[Source]:
    listing = Finder().listing(path)
    sources = _media_among([os.path.join(path, name) for name in listing.files])
    if sources:
        return sources
    message = f"{path}: has no images or videos"
    if listing.folders:
        message += f". For its subfolders, use '{os.path.join(path, '**', '*')}'"
    raise InputError(message)


def _device(text: str) -> Source | None:
    """Return the camera or screen that `text` names, if it names one."""
    if camera := _CAMERA_PATTERN.fullmatch(text):
        number = str(int(camera["number"]))
        return Source("camera", number, label=f"camera {number}", stem=number, endless=True)
    if SCREEN_PATTERN.fullmatch(text):
        parse_screen(text)  # a mistake is reported before the model is loaded
        return Source("screen", " ".join(text.split()), label=text, stem="screen")
    return None


def _media_among(paths: Sequence[str]) -> list[Source]:
    """Keep the images and videos, with frame2 before frame10."""
    media = [path for path in paths if suffix(path) in _MEDIA_SUFFIXES and not os.path.isdir(path)]
    sources = []
    for path in sorted(media, key=_natural_order):
        if os.path.isfile(path):
            sources.append(_file(path))
        else:
            sources.append(_broken(path, f"{path}: is not a file"))
    return sources


def _natural_order(path: str) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]+)", path)  # text and numbers alternate
    parts[1::2] = map(int, parts[1::2])
    return parts, path


def _file(path: str) -> Source:
    stem, ending = os.path.splitext(os.path.basename(path))
    is_video = ending.lower() in VIDEO_SUFFIXES or (ending.lower() == ".gif" and _is_animated(path))
    return Source("video" if is_video else "image", path, printable(path), stem, ending)


def _is_animated(path: str) -> bool:
    try:
        with Image.open(path, formats=["GIF"]) as image:
            return getattr(image, "is_animated", False)
    except Exception:  # whatever the damage is, the decoder reports it later
        return False


def _broken(location: str, problem: str) -> Source:
    return Source("broken", location, label="", problem=printable(problem))


def printable(text: str) -> str:
    """Escape what is not valid Unicode. A file's name may hold such bytes, but logs and tables may not."""
    return text.encode(errors="backslashreplace").decode()


def _url(url: str) -> Source:
    scheme = scheme_of(url)
    site = public_address(url)
    if scheme not in SCHEMES:
        raise InputError(f"{site}: a source's URL starts with one of {', '.join(SCHEMES)}")
    url = scheme + url[len(scheme) :]  # FFmpeg knows schemes in lower case only
    host_and_port = site.partition("://")[2]
    stream = Source("stream", url, label=site, stem=re.sub(r"[^\w.-]+", "_", host_and_port), endless=True)
    if scheme in HTTP_SCHEMES:
        return _identify_http(stream)
    return stream


def _identify_http(stream: Source) -> Source:
    """Ask the server what a URL is. Its name cannot tell: cameras serve endless streams as video.jpg and live.mp4."""
    url = stream.location
    address = public_address(url, with_path=True)
    stem, ending = os.path.splitext(unquote(address.rpartition("/")[2]))
    may_hold_a_password = "=" in address  # some cameras take user=...&pw=... in the path
    if may_hold_a_password or ending.lower() not in IMAGE_SUFFIXES | VIDEO_SUFFIXES:
        address, stem, ending = stream.label, stream.stem, ""

    try:
        with open_url(url, address, timeout=TIMEOUT_SECONDS) as response:
            content_type = response.content_type
            has_length = response.length is not None
    except InputError as error:
        return _broken(url, str(error))

    stream.segmented = content_type.endswith("mpegurl")
    if stream.segmented or content_type.startswith("multipart/"):
        return stream
    if content_type == "text/html":
        return _broken(url, f"{address}: is a web page, not an image, a video or a stream")
    if content_type.startswith("image/") or ending.lower() in IMAGE_SUFFIXES:
        return Source("image", url, address, stem, ending)
    if has_length and (content_type.startswith("video/") or ending):
        return Source("video", url, address, stem, ending)
    stream.endless = False  # connecting again could replay it from the start
    return stream


def _read_list(file: str) -> Iterator[Source]:
    """Read one source per line. A line that names nothing gives a broken source."""
    lines = [line.strip() for line in read_text(file, MAX_LIST_BYTES).splitlines()]
    entries = {number: line.strip('"') for number, line in enumerate(lines, 1) if line and not line.startswith("#")}
    if not entries:
        raise InputError(f"{file}: lists no sources")
    # In a .txt, a bare number is an image's id far more often than it is a camera.
    allow_devices = suffix(file) == ".streams"
    for number, text in entries.items():
        try:
            is_path = not scheme_of(text) and not (allow_devices and _device(text))
            if is_path:
                text = _listed_path(text, os.path.dirname(file))
            yield from _expand(text, allow_devices)
        except InputError as error:
            yield _broken(f"{file}:{number}", f"{file}:{number}: {error}")


def _listed_path(text: str, list_folder: str) -> str:
    """Return where a list's path or glob is: from the list's folder, or else from the current one."""
    for spelling in (text, tidy(text)):
        for folder in (list_folder, ""):
            path = join(folder, spelling)
            if os.path.exists(path) or any(glob.iglob(path, recursive=True)):
                return path
    return text
