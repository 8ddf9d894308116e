import pickle

import pytest
import torch
from patch_dataset import patches_fixture  # noqa: F401

from yolov3.data.hyp import Hyp
from yolov3.data.loading.image_cache import Images
from yolov3.data.loading.loader import BatchMaker, load_batches
from yolov3.data.loading.sampling import Sampler
from yolov3.engine.training.distributed import World
from yolov3.engine.training.memory import cache_images


@pytest.mark.parametrize(("workers", "cache"), [(2, None), (0, "ram"), (2, "ram"), (0, "disk")])
def test_batches_depend_on_neither_workers_nor_cache(patches, workers, cache):
    def epoch(images, workers):
        return list(
            load_batches(BatchMaker(images, Hyp(mixup=0.5)), Sampler(patches, 4, 64, 32, 3, 1).pools(0), workers)
        )

    images = Images(patches, 64)
    if cache:
        cache_images(images, cache, World(torch.device("cpu")))
        assert len(pickle.dumps(images)) < images.byte_count / 10  # a spawned worker gets no copy
    torch.testing.assert_close(epoch(images, workers), epoch(Images(patches, 64), 0), rtol=0, atol=0)
