import numpy as np
import pytest

from yolov3.data.loading.warp import draw_tile, scale_and_shift


@pytest.mark.parametrize("seed", range(20))
def test_an_upright_tile_is_drawn_where_its_returned_matrix_says(seed):
    rng, out = np.random.default_rng(seed), np.zeros((90, 90, 2), np.float32)
    ramp = (np.stack(np.meshgrid(np.arange(50), np.arange(40)), -1) + 0.5).astype(np.float32)  # each pixel's own place
    scale = rng.uniform(100, 200, 2) * rng.choice([-1, 1], 2)
    asked = scale_and_shift(*scale, *(45 - scale / 2))
    matrix = draw_tile(ramp, asked, np.array([0, 0, 1, 1]), (5, 10, 80, 85), out)
    for x, y in rng.integers(15, 75, (10, 2)):
        place = [*out[y, x] / (50, 40), 1]
        assert (matrix @ place)[:2] == pytest.approx((x + 0.5, y + 0.5), abs=0.01)
        assert (np.abs(asked @ place - matrix @ place)[:2] <= np.abs(scale) / (50, 40) * 0.55).all()
