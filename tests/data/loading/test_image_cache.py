import shutil

import torch
from PIL import Image

from yolov3 import read_dataset
from yolov3.data.loading.image_cache import Images
from yolov3.engine.training.distributed import World
from yolov3.engine.training.memory import cache_images


def test_the_disk_cache_notices_a_changed_image(shapes, tmp_path):
    dataset = read_dataset(shutil.copytree(shapes.parent, tmp_path / "data") / "data.yaml")
    for shade in (10, 200):
        Image.new("RGB", (128, 128), (shade,) * 3).save(dataset.paths[0])
        images = Images(dataset, 64)
        cache_images(images, "disk", World(torch.device("cpu")))
        assert (images[0] == shade).all()
    assert len(list(images.disk_file().parent.glob(images.disk_file().name[:16] + "*"))) == 1
