"""The images that a model from `load` takes: paths, URLs, bytes, Pillow images, arrays and tensors."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
from PIL import Image
from torch import Tensor

from ...data.files.http_client import HTTP_SCHEMES, public_address, scheme_of
from ...data.images import decode_image, read_image, to_rgb
from ...data.sources.urls import fetch_image_file
from ...utils.errors import InputError

ImageSource = str | os.PathLike | bytes | Image.Image | np.ndarray | Tensor
ImageSources = ImageSource | Sequence[ImageSource] | Iterator[ImageSource]
BATCH_DIMENSIONS = 4


class InputImage(NamedTuple):
    pixels: np.ndarray  # (height, width, 3) uint8 RGB
    origin: str  # its absolute path, or just a file name if it came from no file


def read_inputs(given: ImageSources) -> list[InputImage]:
    """Decode one image, a batch, or a list of any of them."""
    return [_decode(item, index) for index, item in enumerate(_single_images(given))]


def _single_images(given: ImageSources) -> Iterator[object]:
    items = given if isinstance(given, list | tuple | Iterator) else [given]
    for item in items:
        if isinstance(item, Tensor):
            item = _as_array(item)
        if isinstance(item, np.ndarray) and item.ndim == BATCH_DIMENSIONS:
            yield from item
        else:
            yield item


def _as_array(tensor: Tensor) -> np.ndarray:
    if tensor.is_floating_point():
        tensor = tensor.float()  # numpy has no bf16
    return tensor.numpy(force=True)


def _decode(item: object, index: int) -> InputImage:
    default_name = f"image{index}.jpg"
    if isinstance(item, str) and scheme_of(item):
        return _fetch(item, default_name)
    if isinstance(item, str | os.PathLike):
        path = os.path.expanduser(item)
        return InputImage(read_image(path), os.path.abspath(path))
    if isinstance(item, bytes):
        return InputImage(decode_image(item, f"image {index}"), default_name)
    if isinstance(item, Image.Image) and (file := getattr(item, "filename", "")):
        return InputImage(to_rgb(item), os.path.abspath(os.fsdecode(file)))
    if isinstance(item, Image.Image | np.ndarray):
        return InputImage(to_rgb(item), default_name)
    raise InputError(f"image {index} is a {type(item).__name__}, not a path, URL, bytes, Pillow image, array or tensor")


def _fetch(url: str, default_name: str) -> InputImage:
    site = public_address(url)
    if scheme_of(url) not in HTTP_SCHEMES:
        raise InputError(f"{site}: the model takes images. For a stream, use detect.run(source=...)")
    path = public_address(url, with_path=True).removeprefix(site)
    name = os.path.basename(unquote(path))
    return InputImage(decode_image(fetch_image_file(url, site), site), name or default_name)
