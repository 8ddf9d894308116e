from dataclasses import replace

import numpy as np
import pytest
from patch_dataset import patches_fixture  # noqa: F401

from yolov3.data.dataset import Kind
from yolov3.data.hyp import Hyp
from yolov3.data.loading.augment import Augmenter
from yolov3.data.loading.image_cache import Images
from yolov3.data.loading.loader import BatchMaker, load_batches
from yolov3.data.loading.sampling import Sampler
from yolov3.data.loading.scoring_loader import ScoringLoader

PLAIN_COLOUR = Hyp(hsv_h=0, hsv_s=0, hsv_v=0, flipud=0.5)
SIDE = 128


def draw(dataset, hyp, seed, image):
    rng, out = np.random.default_rng(seed), np.empty((SIDE, SIDE, 3), np.uint8)
    return Augmenter(dataset, hyp, image)(rng.integers(10, size=8), True, rng, out), out


def partly_labelled(patches):
    """Odd images vouch for one class, and their patches are crowds."""
    is_odd = patches.image_of_row() % 2 == 1
    dataset = replace(patches, kinds=np.where(is_odd, Kind.CROWD, Kind.OBJECT).astype(np.uint8))
    return dataset.with_vouching(np.arange(len(patches)) % 2, np.array([[True] * 3, [True, False, False]]))


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("focus", [0, 1])
def test_tiles_and_labels_name_the_image_whose_pixels_they_hold(patches, seed, focus):
    hyp = replace(PLAIN_COLOUR, mosaic_focus=focus)
    picture, out = draw(patches, hyp, seed, lambda index: np.full((50, 50, 3), index, np.uint8))
    expected = np.full((SIDE, SIDE), 114)
    for (left, top, right, bottom), source in zip(picture.tile_boxes * SIDE, picture.tile_sources, strict=True):
        expected[round(top) : round(bottom), round(left) : round(right)] = source
    assert (out[..., 0] == expected).all()
    x, y = (picture.labels[:, 1:3] * SIDE).astype(int).T
    assert (out[y, x, 0] == picture.sources).all()


@pytest.mark.parametrize("seed", range(10))
def test_a_crowd_goes_where_the_object_would_have_gone(patches, seed):
    hyp = replace(PLAIN_COLOUR, degrees=20, mixup=1)
    image = Images(patches, SIDE).__getitem__
    whole, _ = draw(patches, hyp, seed, image)
    partial, _ = draw(partly_labelled(patches), hyp, seed, image)
    is_odd = whole.sources % 2 == 1
    assert len(partial.tile_sources) == 8
    assert np.array_equal(partial.labels, whole.labels[~is_odd])
    assert set(map(tuple, partial.ignored)) >= set(map(tuple, whole.labels[is_odd]))


def test_batches_have_masks_only_if_the_dataset_needs_them(patches):
    def first_batch(dataset):
        maker = BatchMaker(Images(dataset, 64), Hyp())
        return next(load_batches(maker, Sampler(dataset, 4, 64, 32, 3, 1).pools(0), 0))

    assert first_batch(patches)[2:] == (None, None, None)
    batch = first_batch(partly_labelled(patches))
    assert batch.ignored[:, 4].any() and not batch.origins.any()
    assert batch.tiles.shape == (4, 8, 5) and batch.tiles[:, :4, 4].any() and not batch.tiles[:, 4:].any()


def test_validation_batches_have_them_too(patches):
    for batch in ScoringLoader(Images(partly_labelled(patches), 64), 1, 32, 1):
        (index,) = batch.indices
        assert batch.labelled.tiles[0, 0, 4] == index % 2
        assert batch.labelled.ignored[:, 4].any() == (index % 2 == 1 and index < 10)
