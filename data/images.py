"""The one image decoder: any file or in-memory image becomes (height, width, 3) uint8 RGB, as it is displayed."""

import io
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, TiffImagePlugin, UnidentifiedImageError

from ..utils.errors import InputError
from .limits import MAX_IMAGE_PIXELS
from .pixels import MAX_BYTE, MAX_UINT16, RGB_CHANNELS, array_to_rgb

DECODER_VERSION = 2  # raise it when a file's pixels change, so that caches of them are made again
IMAGE_SUFFIXES = frozenset(".avif .bmp .gif .jfif .jp2 .jpeg .jpg .mpo .pgm .png .ppm .tif .tiff .webp".split())
HEIC_SUFFIXES = frozenset({".heic", ".heif"})  # an iPhone's photos, which are not read but are reported

_JPEG_FORMATS = ("JPEG", "MPO")
_JPEG_END = b"\xff\xd9"
_END_MARKERS = {"JPEG": _JPEG_END, "MPO": _JPEG_END, "PNG": b"IEND\xaeB`\x82"}
_TIFF_PREFIXES = (b"II*\0", b"MM\0*")
_TIFF_HEADER_BYTES = 8
_BYTE_BITS = 8
_FLAG_OF_REDUCTION = {
    8: cv2.IMREAD_REDUCED_COLOR_8,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    2: cv2.IMREAD_REDUCED_COLOR_2,
    1: cv2.IMREAD_COLOR,
}
# Pillow's modes whose arrays need no conversion.
_ARRAY_MODES = ("RGB", "RGBA", "L", "LA", "F", "I", "I;16", "I;16L", "I;16B", "I;16N")

# The EXIF orientations. To show an image, transpose it if its orientation says so, and then flip it.
_UPRIGHT = 1
_ORIENTATIONS = range(1, 9)
_TRANSPOSED_ORIENTATIONS = (5, 6, 7, 8)
FLIP_LEFT_RIGHT, FLIP_UP_DOWN, FLIP_BOTH = 1, 0, -1  # the codes of cv2.flip
_FLIP_OF_ORIENTATION = {
    2: FLIP_LEFT_RIGHT,
    3: FLIP_BOTH,
    4: FLIP_UP_DOWN,
    6: FLIP_LEFT_RIGHT,
    7: FLIP_BOTH,
    8: FLIP_UP_DOWN,
}

# What Pillow's plugins raise on damaged data.
_DECODING_ERRORS = (OSError, ValueError, SyntaxError, EOFError, TypeError, LookupError, RuntimeError, struct.error)


def read_image(path: str | Path, longest_side: int | None = None) -> np.ndarray:
    """Decode a file to (height, width, 3) uint8 RGB.

    With `longest_side`, a large JPEG may be decoded at a half, a quarter or an eighth of its size, provided that its
    longest side is still at least that long.
    """
    with _errors_named(path), open(path, "rb") as file:
        return _decode(file, longest_side)


def decode_image(data: bytes, name: object, longest_side: int | None = None) -> np.ndarray:
    """Decode a file's bytes as `read_image` decodes the file. Error messages call the image `name`."""
    with _errors_named(name):
        return _decode(io.BytesIO(data), longest_side)


def image_size(path: str | Path) -> tuple[int, int]:
    """Return (width, height) as displayed, after checking that the file is complete.

    A JPEG or PNG that ends with its end marker is not decoded.
    """
    with _errors_named(path), open(path, "rb") as file:
        image = _open(file)
        if image is None or not _has_end_marker(image, file):
            height, width, _ = _decode(file).shape
            return width, height
        if _orientation(image) in _TRANSPOSED_ORIENTATIONS:
            return image.height, image.width
        return image.width, image.height


def to_rgb(image: Image.Image | np.ndarray) -> np.ndarray:
    """Convert a Pillow image, or an array that `array_to_rgb` takes, to (height, width, 3) uint8 RGB."""
    name = getattr(image, "filename", "") or "image"
    with _errors_named(name):
        if isinstance(image, Image.Image):
            return _from_pillow(image)
        return array_to_rgb(np.asarray(image))


@contextmanager
def _errors_named(name: object) -> Iterator[None]:
    """Turn the errors of decoding into an InputError that names the image."""
    try:
        yield
    except UnidentifiedImageError:
        raise InputError(f"{name}: is not an image in a known format, such as JPEG, PNG, WebP, TIFF or BMP") from None
    except Image.DecompressionBombError:
        raise InputError(f"{name}: has more than the limit of {MAX_IMAGE_PIXELS:,} pixels") from None
    except (*_DECODING_ERRORS, cv2.error) as error:
        reason = getattr(error, "strerror", None) or f"cannot be decoded: {error}"
        raise InputError(f"{name}: {reason}") from error


@cache
def _formats() -> list[str]:
    """Name the decoders to try, because some of Pillow's other decoders pass the file to an outside program."""
    format_of_suffix = Image.registered_extensions()
    formats = ["JPEG", "PNG"]  # the commonest are tried first
    for suffix in sorted(IMAGE_SUFFIXES - {".mpo"}):  # the JPEG decoder opens MPO files
        name = format_of_suffix.get(suffix)
        if name and name not in formats:
            formats.append(name)
    return formats


def _open(file: IO[bytes]) -> Image.Image | None:
    """Read the header. Return None for a TIFF of a kind that Pillow lacks, such as float colour or 64-bit grey."""
    try:
        image = Image.open(file, formats=_formats())
    except UnidentifiedImageError:
        file.seek(0)
        header = file.read(_TIFF_HEADER_BYTES)
        if not header.startswith(_TIFF_PREFIXES):
            raise
        tags = TiffImagePlugin.ImageFileDirectory_v2(header)
        file.seek(tags.next or 0)
        tags.load(file)
        _check_size(tags.get(TiffImagePlugin.IMAGEWIDTH, 0), tags.get(TiffImagePlugin.IMAGELENGTH, 0))
        return None
    _check_size(image.width, image.height)
    return image


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_IMAGE_PIXELS:
        raise Image.DecompressionBombError


def _has_end_marker(image: Image.Image, file: IO[bytes]) -> bool:
    marker = _END_MARKERS.get(image.format or "")
    if not marker:
        return False
    file.seek(-len(marker), os.SEEK_END)
    return file.read() == marker


def _decode(file: IO[bytes], longest_side: int | None = None) -> np.ndarray:
    image = _open(file)
    if image is None:
        return array_to_rgb(_decode_at_full_depth(file))
    if image.format not in _JPEG_FORMATS:
        return _from_pillow(image)

    reduction = _jpeg_reduction(max(image.size), longest_side)
    file.seek(0)
    data = file.read()
    # OpenCV gives the same pixels as Pillow in about half the time, but some versions fill in a truncated file.
    if image.mode != "CMYK" and data.endswith(_JPEG_END):
        flags = _FLAG_OF_REDUCTION[reduction] | cv2.IMREAD_IGNORE_ORIENTATION
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
        if pixels is not None:
            cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, dst=pixels)
            return _turn_upright(pixels, _orientation(image))

    width = max(image.width // reduction, 1)
    height = max(image.height // reduction, 1)
    image.draft(None, (width, height))
    return _from_pillow(image)


def _jpeg_reduction(side: int, needed_side: int | None) -> int:
    """Return the largest factor by which a JPEG decoder can reduce `side` and still give `needed_side`."""
    if needed_side:
        for reduction in _FLAG_OF_REDUCTION:
            if side >= reduction * needed_side:
                return reduction
    return 1


def _orientation(image: Image.Image) -> int:
    """Return the EXIF orientation. Viewers show an image with damaged EXIF as it is stored, and so do we."""
    if isinstance(image, TiffImagePlugin.TiffImageFile):  # Pillow turns a TIFF as it loads it
        return _UPRIGHT
    try:
        exif = Image.Image.getexif(image)  # PNG's own getexif decodes the whole image
        orientation = exif.get(ExifTags.Base.Orientation, _UPRIGHT)
    except _DECODING_ERRORS:
        return _UPRIGHT
    if orientation not in _ORIENTATIONS:
        return _UPRIGHT
    return int(orientation)


def _turn_upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    if orientation in _TRANSPOSED_ORIENTATIONS:
        pixels = cv2.transpose(pixels)
    if orientation in _FLIP_OF_ORIENTATION:
        pixels = cv2.flip(pixels, _FLIP_OF_ORIENTATION[orientation])
    return pixels


def _from_pillow(image: Image.Image) -> np.ndarray:
    orientation = _orientation(image)
    if isinstance(image, ImageFile.ImageFile) and image.fp and _is_deep_colour(image):
        pixels = _decode_at_full_depth(image.fp)  # Pillow would keep only the upper 8 bits
    else:
        pixels = _as_array(image)
    return _turn_upright(array_to_rgb(pixels), orientation)


def _as_array(image: Image.Image) -> np.ndarray:
    if image.mode in _ARRAY_MODES:
        pixels = np.array(image)
        if image.mode == "I" and pixels.min() >= 0 and pixels.max() <= MAX_UINT16:
            return pixels.astype(np.uint16)  # Pillow holds some 16-bit files as 32-bit integers
        return pixels
    if image.has_transparency_data:
        return np.array(image.convert("RGBA"))
    return np.array(image.convert("RGB"))


def _is_deep_colour(image: ImageFile.ImageFile) -> bool:
    """Tell whether a file that has not been loaded yet can be in colour with more than 8 bits per channel."""
    if not image.tile or image.mode not in ("RGB", "RGBA"):
        return False
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        is_first_page = image.tell() == 0  # OpenCV decodes no other
        bits_per_channel = image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, (_BYTE_BITS,))
        return is_first_page and max(bits_per_channel) > _BYTE_BITS
    decoder, _, _, arguments = image.tile[0]
    if image.format == "PNG":
        return ";16" in str(arguments)
    if decoder in ("ppm", "ppm_plain"):
        return isinstance(arguments, tuple) and arguments[-1] > MAX_BYTE  # the header's largest value
    return image.format == "JPEG2000"  # Pillow does not tell its depth


def _decode_at_full_depth(file: IO[bytes]) -> np.ndarray:
    """Decode with OpenCV, to grey or RGB in the file's own number type."""
    file.seek(0)
    pixels = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("it is damaged, or its kind of pixel is not supported")
    if pixels.ndim == 2:
        return pixels
    bgr = pixels[..., :RGB_CHANNELS]
    return bgr[..., ::-1]
