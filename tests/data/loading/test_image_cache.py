import os
import shutil

import numpy as np
import torch
from dataset_builders import ROWS, write
from PIL import Image

from yolov3 import read_dataset
from yolov3.data.loading import image_cache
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


def cached_pixels(folder):
    images = Images(read_dataset(folder), 64)
    cache_images(images, "disk", World(torch.device("cpu")))
    return images[0]


def test_the_disk_cache_notices_a_replacement_with_the_same_size_and_mtime(tmp_path):
    write(tmp_path / "a.txt", ROWS)
    for shade in (10, 200):
        Image.new("RGB", (32, 32), (shade,) * 3).save(tmp_path / "a.bmp")
        os.utime(tmp_path / "a.bmp", (1e9, 1e9))
        assert (cached_pixels(tmp_path) == shade).all()


def test_a_disk_cache_of_an_earlier_decoder_is_not_used(tmp_path, monkeypatch):
    write(tmp_path / "a.txt", ROWS)
    Image.new("RGB", (32, 32), (10, 10, 10)).save(tmp_path / "a.png")
    with monkeypatch.context() as earlier:
        earlier.setattr(image_cache, "DECODER_VERSION", 1)
        earlier.setattr(image_cache, "read_image", lambda path, longest_side: np.zeros((32, 32, 3), np.uint8))
        assert (cached_pixels(tmp_path) == 0).all()
    assert (cached_pixels(tmp_path) == 10).all()
