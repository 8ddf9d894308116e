"""The one image decoder: any file or in-memory image becomes (height, width, 3) uint8 RGB, as it is displayed."""

import io
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin, UnidentifiedImageError

from ..utils.errors import InputError
from .limits import MAX_IMAGE_PIXELS

IMAGE_SUFFIXES = frozenset(".avif .bmp .gif .jfif .jp2 .jpeg .jpg .mpo .pgm .png .ppm .tif .tiff .webp".split())
HEIC_SUFFIXES = frozenset({".heic", ".heif"})  # an iPhone's photos: not read, but never left out in silence

_JPEG_END = b"\xff\xd9"
_END_MARKERS = {"JPEG": _JPEG_END, "MPO": _JPEG_END, "PNG": b"IEND\xaeB`\x82"}
_REDUCED_DECODING = {
    8: cv2.IMREAD_REDUCED_COLOR_8,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    2: cv2.IMREAD_REDUCED_COLOR_2,
    1: cv2.IMREAD_COLOR,
}
# What Pillow's plugins raise on damaged data.
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, TypeError, LookupError, RuntimeError, struct.error)


def read_image(path: str | Path, longest_side: int | None = None) -> np.ndarray:
    """Decode a file to (height, width, 3) uint8 RGB.

    With `longest_side`, a large JPEG may be decoded at a half, a quarter or an eighth of its size, whose longest side
    is still at least that.
    """
    with _naming(path), open(path, "rb") as file:
        return _decode(file, longest_side)


def decode_image(data: bytes, name: object) -> np.ndarray:
    """Decode a file's bytes to (height, width, 3) uint8 RGB. `name` stands for it in errors."""
    with _naming(name):
        return _decode(io.BytesIO(data), None)


def image_size(path: str | Path) -> tuple[int, int]:
    """Return (width, height) as displayed, after checking that the file is whole.

    A JPEG or PNG that ends with its end marker is not decoded.
    """
    with _naming(path), open(path, "rb") as file:
        image = _open(file)
        width, height = image.size
        marker = _END_MARKERS.get(image.format or "")
        if marker:
            file.seek(-len(marker), os.SEEK_END)
            if file.read() == marker:
                return (height, width) if _orientation(image) >= 5 else (width, height)
        height, width = _decode(file, None).shape[:2]
        return width, height


def to_rgb(image: Image.Image | np.ndarray) -> np.ndarray:
    """Convert a Pillow image, or an array in RGB order, to (height, width, 3) uint8 RGB.

    Arrays are (h, w), (h, w, 1 to 4) or (1, 3 or 4, h, w). Alpha is dropped, 16-bit values keep their upper byte, and
    floats run from 0 to 1 or, if any is larger, to 255.
    """
    with _naming(getattr(image, "filename", "") or "image"):
        return _from_pillow(image) if isinstance(image, Image.Image) else _from_array(np.asarray(image))


@contextmanager
def _naming(name: object) -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError:
        raise InputError(f"{name}: is not an image in a known format, such as JPEG, PNG, WebP, TIFF or BMP") from None
    except Image.DecompressionBombError:
        raise InputError(f"{name}: has more than the limit of {MAX_IMAGE_PIXELS:,} pixels") from None
    except _DAMAGE as error:
        reason = getattr(error, "strerror", None) or f"cannot be decoded: {error}"
        raise InputError(f"{name}: {reason}") from error


@cache
def _formats() -> list[str]:
    """Name the decoders to try, because some of Pillow's others hand the file to an outside program."""
    known = Image.registered_extensions()
    return list(dict.fromkeys(["JPEG", "PNG", *(known[s] for s in sorted(IMAGE_SUFFIXES - {".mpo"}) if s in known)]))


def _open(file: BinaryIO) -> Image.Image:
    image = Image.open(file, formats=_formats())
    if image.width * image.height > MAX_IMAGE_PIXELS:
        raise Image.DecompressionBombError
    return image


def _decode(file: BinaryIO, longest_side: int | None) -> np.ndarray:
    image = _open(file)
    if image.format not in ("JPEG", "MPO"):
        return _from_pillow(image)
    side = max(image.size)
    reduction = next((n for n in _REDUCED_DECODING if side >= n * (longest_side or side)), 1)
    file.seek(0)
    data = file.read()
    # OpenCV gives the same pixels as Pillow in about half the time, but some versions fill in a truncated file.
    if image.mode != "CMYK" and data.endswith(_JPEG_END):
        flags = _REDUCED_DECODING[reduction] | cv2.IMREAD_IGNORE_ORIENTATION
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
        if pixels is not None:
            return _upright(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, dst=pixels), _orientation(image))
    image.draft(None, (max(image.width // reduction, 1), max(image.height // reduction, 1)))
    return _from_pillow(image)


def _orientation(image: Image.Image) -> int:
    """Return the EXIF orientation, 1 to 8. Viewers show an image with damaged EXIF as it is stored, and so do we."""
    if isinstance(image, TiffImagePlugin.TiffImageFile):  # Pillow turns a TIFF as it loads it
        return 1
    try:
        # PNG's own getexif decodes the whole image.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    except _DAMAGE:
        return 1
    return int(orientation) if orientation in range(1, 9) else 1


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    if orientation >= 5:
        pixels = cv2.transpose(pixels)
    flip_code = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(orientation)
    return pixels if flip_code is None else cv2.flip(pixels, flip_code)


def _from_pillow(image: Image.Image) -> np.ndarray:
    orientation = _orientation(image)
    if image.mode.startswith("I"):  # Pillow holds some 16-bit files as 32-bit integers
        pixels = np.asarray(image)
        if pixels.min() < 0 or pixels.max() > 65535:
            raise ValueError(f"its values run from {pixels.min()} to {pixels.max()}, outside 16 bits")
        pixels = pixels.astype(np.uint16)
    elif image.mode in ("RGB", "RGBA", "L", "LA", "F"):
        pixels = np.array(image)
    else:
        pixels = np.array(image.convert("RGBA" if image.has_transparency_data else "RGB"))
    return _upright(_from_array(pixels), orientation)


def _from_array(pixels: np.ndarray) -> np.ndarray:
    shape = pixels.shape
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    elif pixels.ndim == 3 and shape[2] > 4 and shape[0] in (1, 3, 4):
        pixels = pixels.transpose(1, 2, 0)
    if pixels.ndim != 3 or pixels.shape[2] > 4 or not pixels.size:
        raise ValueError(f"expected an array of (height, width) or (height, width, 1 to 4 channels), not {shape}")
    if pixels.shape[2] < 3:
        return _to_bytes(pixels[..., :1]).repeat(3, axis=2)
    return np.ascontiguousarray(_to_bytes(pixels[..., :3]))


def _to_bytes(pixels: np.ndarray) -> np.ndarray:
    kind = pixels.dtype.kind
    if kind == "u" and pixels.itemsize <= 2:
        return pixels if pixels.itemsize == 1 else (pixels >> 8).astype(np.uint8)
    if kind not in "biuf":
        raise ValueError(f"pixels must be numbers, not {pixels.dtype}")
    low, high = float(pixels.min()), float(pixels.max())
    if not (low >= 0 and high <= 255):
        raise ValueError(f"its {pixels.dtype} values run from {low:g} to {high:g}; scale them to uint8")
    scale = 255.0 if kind in "bf" and high <= 1 else 1.0
    return np.rint(pixels * scale).astype(np.uint8)
