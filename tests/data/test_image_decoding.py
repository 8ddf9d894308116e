import io
import random
import struct
import zlib

import cv2
import numpy as np
import pytest
from dataset_builders import picture, write
from PIL import Image, ImageOps

from yolov3 import InputError
from yolov3.data.images import decode_image, image_size, read_image, to_rgb


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", range(10))
def test_every_entry_point_turns_an_image_as_pillow_does(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = picture(tmp_path / f"a.{suffix}", exif=exif)
    with Image.open(io.BytesIO(path.read_bytes())) as image:
        expected = np.asarray(ImageOps.exif_transpose(image))
    assert image_size(path) == ((40, 80) if 5 <= orientation <= 8 else (80, 40))
    with Image.open(io.BytesIO(path.read_bytes())) as image:
        for pixels in (read_image(path), decode_image(path.read_bytes(), "a"), to_rgb(image)):
            np.testing.assert_allclose(pixels, expected, atol=2)
            assert pixels.flags.c_contiguous and pixels.flags.writeable


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "image", "colour"),
    [
        ("a.jpg", Image.new("L", (8, 8), 90), (90, 90, 90)),
        ("a.png", Image.new("LA", (8, 8), (90, 200)), (90, 90, 90)),
        ("a.png", Image.new("1", (8, 8), 1), (255, 255, 255)),
        ("a.png", Image.new("RGBA", (8, 8), (200, 9, 40, 128)), (200, 9, 40)),
        ("a.png", Image.new("RGBA", (8, 8), (200, 9, 40, 128)).quantize(), (200, 9, 40)),
        ("a.jp2", Image.new("RGB", (8, 8), (200, 9, 40)), (200, 9, 40)),
        ("a.jp2", Image.new("RGBA", (8, 8), (200, 9, 40, 128)), (200, 9, 40)),
        ("a.gif", Image.new("RGB", (8, 8), (200, 9, 40)).quantize(), (200, 9, 40)),
        ("a.jpg", Image.new("CMYK", (8, 8), (255, 0, 55, 0)), (0, 255, 200)),
        ("a.png", Image.fromarray(np.full((8, 8), 0x5A80, np.uint16)), (90, 90, 90)),
        ("a.tif", Image.fromarray(np.full((8, 8), 0x5A80, ">u2")), (90, 90, 90)),
        ("a.tif", Image.new("I", (8, 8), 0x5A80), (90, 90, 90)),
        ("a.tif", Image.new("F", (8, 8), 0.2), (51, 51, 51)),
    ],
)
def test_colour_modes(tmp_path, name, image, colour):
    image.save(tmp_path / name)
    for pixels in (read_image(tmp_path / name), to_rgb(image)):
        assert pixels.dtype == np.uint8
        np.testing.assert_allclose(pixels, np.full((8, 8, 3), colour), atol=2)


@pytest.mark.parametrize("trailer", [b"", b"camera data"])
@pytest.mark.parametrize(
    ("longest_side", "width"), [(None, 400), (640, 400), (201, 400), (200, 200), (60, 100), (8, 50)]
)
def test_reduced_decoding_never_goes_below_the_asked_size(tmp_path, trailer, longest_side, width):
    path = tmp_path / "a.jpg"
    Image.new("RGB", (400, 160), (200, 9, 40)).save(path)
    pixels = read_image(write(path, path.read_bytes() + trailer), longest_side)
    np.testing.assert_allclose(pixels, np.full((width * 2 // 5, width, 3), (200, 9, 40)), atol=3)


@pytest.mark.parametrize("read", [read_image, image_size])
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.bmp", "a.tif"])
def test_missing_cut_and_foreign_files_are_named(tmp_path, read, name):
    with pytest.raises(InputError, match=f"{name}: No such file"):
        read(tmp_path / name)
    whole = picture(tmp_path / name).read_bytes()
    for content in (whole[: len(whole) // 2], b"", b"<html>sign in</html>"):
        with pytest.raises(InputError, match=name):
            read(write(tmp_path / name, content))


def test_a_huge_image_is_refused_from_its_header(tmp_path):
    data = picture(tmp_path / "a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + data[24:29]
    with pytest.raises(InputError, match="limit of 175,000,000 pixels"):
        decode_image(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:], "a.png")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "gif"])
def test_damaged_bytes_give_pixels_of_the_stated_size_or_an_input_error(tmp_path, suffix):
    path, rng = picture(tmp_path / f"a.{suffix}", (16, 8)), random.Random(0)
    whole, refused = path.read_bytes(), 0
    for _ in range(100):
        data = bytearray(whole)
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        try:
            assert read_image(write(path, bytes(data))).shape == (*image_size(path)[::-1], 3)
        except InputError:
            refused += 1
    assert refused


def twelve_bit(channels):
    """Return a 12-bit image with smooth ramps, and the same stretched to 8 bits."""
    rows, columns = np.mgrid[:24, :32]
    planes = [1000 + 9 * rows + 5 * columns, 1100 + 3 * columns, 1300 - 4 * rows][:channels]
    deep = np.dstack(planes).astype(np.uint16)
    stretched = (deep - 1000.0) / (deep.max() - 1000) * 255
    return deep, np.broadcast_to(stretched, (24, 32, 3))


@pytest.mark.parametrize(
    ("name", "channels", "dtype"),
    [
        *[(f"a.{suffix}", 1, np.uint16) for suffix in ("png", "tif", "pgm")],
        *[(f"a.{suffix}", 3, np.uint16) for suffix in ("png", "tif", "ppm")],
        *[("a.tif", 1, dtype) for dtype in (np.int16, np.int32, np.float32)],
    ],
)
def test_every_entry_point_stretches_a_deep_image(tmp_path, name, channels, dtype):
    deep, expected = twelve_bit(channels)
    path = tmp_path / name
    assert cv2.imwrite(str(path), deep[..., ::-1].astype(dtype))
    assert image_size(path) == (32, 24)
    with Image.open(path) as image:
        for pixels in (read_image(path), decode_image(path.read_bytes(), "a"), to_rgb(image), to_rgb(deep)):
            np.testing.assert_allclose(pixels, expected, atol=0.51)


@pytest.mark.parametrize(("channels", "dtype"), [(3, np.float32), (1, np.float64)])
def test_a_float_tiff_that_pillow_cannot_open(tmp_path, channels, dtype):
    deep, expected = twelve_bit(channels)
    path = tmp_path / "a.tif"
    assert cv2.imwrite(str(path), deep[..., ::-1].astype(dtype), [cv2.IMWRITE_TIFF_COMPRESSION, 1])
    assert image_size(path) == (32, 24)
    np.testing.assert_allclose(read_image(path), expected, atol=0.51)
