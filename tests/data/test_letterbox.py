import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from yolov3.data.letterbox import PADDING, Letterbox, padded_size, resize, scaled_size

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)
sizes = st.tuples(st.integers(1, 700), st.integers(1, 700))


def fitted(size, side):
    scaled = scaled_size(size, (side, side))
    return Letterbox(size, scaled, padded_size(scaled, 32))


def test_known_sizes():
    assert fitted((1920, 1080), 640) == Letterbox((1920, 1080), (640, 360), (640, 384))
    assert fitted((1920, 1080), 640).corner == (0, 12)
    assert scaled_size((10_000, 1), (640, 640)) == (640, 1)
    assert padded_size((640, 360), 32, border=16) == (672, 384)


@quick
@given(sizes, sizes)
def test_scaling_fills_the_limit_and_keeps_the_shape(size, limit):
    width, height = scaled_size(size, limit)
    assert 1 <= width <= limit[0] and 1 <= height <= limit[1] and (width == limit[0] or height == limit[1])
    assert abs(width * size[1] - height * size[0]) <= max(size)


@quick
@given(sizes, st.integers(32, 320), st.integers(0, 2**32 - 1))
def test_boxes_land_on_their_pixels_and_come_back(size, side, seed):
    generator, letterbox = np.random.default_rng(seed), fitted(size, side)
    left, top = (generator.integers(0, extent // 3 + 1) for extent in size)
    right, bottom = (generator.integers(extent * 2 // 3, extent) + 1 for extent in size)
    image = np.zeros((size[1], size[0], 3), np.uint8)
    image[top:bottom, left:right] = 255
    canvas = letterbox.draw(image)
    assert canvas.shape == (*letterbox.canvas[::-1], 3)
    box = letterbox.to_canvas(np.array([[left, top, right, bottom]]) / np.tile(size, 2))
    ys, xs = np.nonzero(canvas[..., 0] > PADDING)
    if len(xs):  # a sliver one pixel wide can blur away
        np.testing.assert_allclose(
            [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1], box[0], atol=1.5 + 0.06 * side / max(size)
        )
    np.testing.assert_allclose(letterbox.to_original(box)[0], [left, top, right, bottom], atol=1e-6)


def test_boxes_are_clipped_and_the_rest_of_a_row_is_kept():
    rows = np.array([[-5, 0, 700, 384, 0.5, 3]], np.float32)
    assert fitted((1920, 1080), 640).to_original(rows).tolist() == [[0, 0, 1920, 1080, 0.5, 3]]
    assert rows[0, 0] == -5


def test_drawing_into_a_batch():
    batch = np.zeros((2, 32, 64, 3), np.uint8)
    fitted((64, 20), 64).draw(np.full((20, 64, 3), 7, np.uint8), batch[1])
    assert batch[1, :, 0, 0].tolist() == [PADDING] * 6 + [7] * 20 + [PADDING] * 6 and not batch[0].any()


def test_a_large_reduction_averages_like_pillow():
    noise = np.random.default_rng(0).integers(0, 256, (900, 1200, 3), np.uint8)
    reference = np.asarray(Image.fromarray(noise).resize((120, 90), Image.Resampling.BOX))
    assert np.abs(resize(noise, (120, 90)).astype(int) - reference).mean() < 5  # plain bilinear is about 28 off
