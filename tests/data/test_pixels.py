import cv2
import numpy as np
import pytest

from yolov3 import InputError
from yolov3.data.images import to_rgb

pytestmark = pytest.mark.filterwarnings("error")


def photo(low=0, high=255):
    return np.random.default_rng(0).integers(low, high, (40, 48, 3), np.uint8, endpoint=True)


def scene():
    """A noisy background and one warm object of 4x4 pixels, from 0 to 255."""
    levels = np.random.default_rng(0).integers(0, 30, (96, 128)).astype(float)
    levels[50:54, 60:64] = 255
    return levels


SENSORS = {
    "thermal": lambda levels: (7700 + levels).astype(np.uint16),
    "10-bit": lambda levels: (levels * 4).astype(np.uint16),
    "big-endian": lambda levels: (levels * 16).astype(">u2"),
    "signed": lambda levels: (levels * 3 - 1000).astype(np.int16),
    "32-bit": lambda levels: (levels * 1000).astype(np.int32),
    "celsius": lambda levels: (20 + levels / 15).astype(np.float32),
    "kelvin": lambda levels: 280 + levels / 8,
    "thermal from 0 to 1": lambda levels: (7700 + levels) / 65535,
    "radiance": lambda levels: levels * 1e-9,
}


@pytest.mark.parametrize("sensor", SENSORS)
def test_a_deep_image_is_stretched_over_its_own_range(sensor):
    np.testing.assert_array_equal(to_rgb(SENSORS[sensor](scene()))[..., 1], scene())


@pytest.mark.parametrize("sensor", SENSORS)
def test_hot_pixels_do_not_change_the_rest(sensor):
    levels = scene()
    levels[0, 0] = levels[20, 20] = levels[70, 3:5] = 4000
    np.testing.assert_array_equal(to_rgb(SENSORS[sensor](levels))[..., 0], levels.clip(max=255))


def test_a_dead_column_and_missing_values_are_black():
    deep = 7700 + scene()
    deep[:, 9] = 0
    deep[:20, 100:] = np.nan
    expected = scene()
    expected[:, 9] = expected[:20, 100:] = 0
    np.testing.assert_array_equal(to_rgb(deep)[..., 0], expected)


@pytest.mark.parametrize("levels", [(0, 255), (20, 50), (230, 250), (2, 5), (90, 90)])
def test_an_8_bit_image_in_a_wider_type_keeps_its_values(levels):
    rgb = photo(*levels)
    forms = [rgb / 255, rgb / np.float32(255), (rgb / 255).astype(np.float16), rgb.astype(np.float32), rgb.astype(int)]
    for array in forms:
        before = array.copy()
        np.testing.assert_array_equal(to_rgb(array), rgb)
        np.testing.assert_array_equal(array, before)


@pytest.mark.parametrize("levels", [(0, 255), (20, 50), (230, 255)])
@pytest.mark.parametrize(("value", "level"), [(1.001, 255), (-0.001, 0), (900.0, 255)])
def test_one_float_outside_0_to_1_is_clipped(levels, value, level):
    rgb = photo(*levels)
    floats = rgb / 255
    floats[5, 5] = value
    rgb[5, 5] = level
    np.testing.assert_array_equal(to_rgb(floats), rgb)


def test_a_photo_that_was_resized_as_floats_keeps_its_brightness():
    resized = cv2.resize(photo(40, 180) / 255, (61, 53), interpolation=cv2.INTER_CUBIC)
    np.testing.assert_allclose(to_rgb(resized), resized * 255, atol=0.51)


@pytest.mark.parametrize("channels", [2, 4])
@pytest.mark.parametrize(("ink", "paper"), [(0, 255), (255, 0)])
def test_a_drawing_that_is_only_in_the_alpha_channel_shows(channels, ink, paper):
    drawing = np.full((9, 9, channels), ink, np.uint8)
    drawing[..., -1] = np.eye(9) * 255
    np.testing.assert_array_equal(to_rgb(drawing)[..., 0], np.where(np.eye(9), ink, paper))


def test_channel_layouts():
    rgb = photo()
    for array in (rgb.transpose(2, 0, 1), np.dstack([rgb, rgb[..., :1]]), rgb.astype(np.uint16) * 257):
        np.testing.assert_array_equal(to_rgb(array), rgb)
    np.testing.assert_array_equal(to_rgb(rgb[..., :2]), rgb[..., [0, 0, 0]])
    np.testing.assert_array_equal(to_rgb(rgb > 99), np.where(rgb > 99, 255, 0))


@pytest.mark.parametrize(
    "array", [photo()[None], photo()[:0], photo() * np.nan, np.zeros((6, 7, 8)), np.array([["a"]])]
)
def test_what_is_not_an_image_is_refused(array):
    with pytest.raises(InputError):
        to_rgb(array)


def test_a_dead_line_at_the_edge_does_not_change_the_rest():
    deep = (7700 + scene()).astype(np.uint16)
    deep[0] = 40000
    np.testing.assert_array_equal(to_rgb(deep)[1:, :, 0], scene()[1:])


@pytest.mark.parametrize("fill", [np.uint16(0), np.uint16(65535), np.float32(-9999), np.finfo(np.float32).min])
def test_an_area_of_a_fill_value_does_not_flatten_the_rest(fill):
    deep = (7700 + scene()).astype(fill.dtype)
    deep[:10] = fill
    np.testing.assert_allclose(to_rgb(deep)[10:, :, 0], scene()[10:], atol=24)
