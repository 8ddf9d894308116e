"""Training and validation images for an oblong input, stretched or letterboxed."""

from dataclasses import replace

import numpy as np
import pytest
from patch_dataset import patches_fixture  # noqa: F401

from yolov3.data.hyp import Hyp
from yolov3.data.letterbox import Fit
from yolov3.data.loading.image_cache import Images
from yolov3.data.loading.loader import BatchMaker
from yolov3.data.loading.sampling import Sampler
from yolov3.data.loading.scoring_loader import ScoringLoader

STILL = replace(Hyp(), scale=0, translate=0, fliplr=0, hsv_h=0, hsv_s=0, hsv_v=0)


@pytest.mark.parametrize("stretch", [False, True])
@pytest.mark.parametrize(("aspect", "canvas"), [(2, (128, 64)), (0.5, (64, 128))])
def test_each_patch_is_drawn_whole_at_the_size_that_anchors_are_fitted_to(patches, stretch, aspect, canvas):
    fit = Fit(stretch, aspect)
    images = Images(patches, 128, fit)
    (pool,) = Sampler(patches, len(patches), 128, 32, fit=fit).pools(0)
    (batch,) = BatchMaker(images, STILL).make(pool)
    assert batch.images.shape[1:3] == canvas[::-1]
    drawn = list(zip(pool[0].sources[:, 0], batch.images, strict=True))
    for scored in ScoringLoader(images, 4, 32, 1):
        drawn += zip(scored.indices, scored.images, strict=True)

    sizes = patches.box_sizes(128, fit)
    if stretch:
        np.testing.assert_allclose(sizes, np.tile(np.multiply(canvas, (0.6, 0.4)), (10, 1)), rtol=1e-5)
    for index, image in drawn:
        if index < len(sizes):
            white = image[..., 0].numpy() > 128
            np.testing.assert_allclose([white.any(0).sum(), white.any(1).sum()], sizes[index], atol=1.5)
    for position, _, _, _, width, height in batch.targets[:20].tolist():
        index = pool[0].sources[int(position), 0]
        np.testing.assert_allclose(np.multiply((width, height), canvas), sizes[index], atol=1)
