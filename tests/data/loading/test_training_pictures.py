import colorsys
import pickle
import shutil
from dataclasses import asdict, replace

import numpy as np
import pytest
import torch
from PIL import Image

from yolov3 import InputError, read_dataset
from yolov3.data.hyp import Hyp, read_hyp
from yolov3.data.loading.augment import Augmenter, colour_matrix
from yolov3.data.loading.image_cache import Images
from yolov3.data.loading.loader import BatchMaker, load_batches
from yolov3.data.loading.sampling import Sampler, image_probabilities, rare_class_weights
from yolov3.data.loading.scoring_loader import ScoringLoader
from yolov3.data.loading.warp import draw_tile, placement
from yolov3.engine.training.distributed import World
from yolov3.engine.training.memory import cache_images
from yolov3.utils.boxes import xywh_to_xyxy

PLAIN_COLOUR = Hyp(hsv_h=0, hsv_s=0, hsv_v=0)


@pytest.fixture(scope="module")
def patches(tmp_path_factory):
    """Black images of many shapes. Each has one white patch with two labels; the last two are backgrounds."""
    folder, rng = tmp_path_factory.mktemp("patches"), np.random.default_rng(0)
    for index in range(12):
        width, height = rng.integers(10, 60, 2) * 5
        pixels = np.zeros((height, width, 3), np.uint8)
        if index < 10:
            pixels[height // 5 : 3 * height // 5, width // 5 : 4 * width // 5] = 255
            (folder / f"{index:02}.txt").write_text(f"0 0.5 0.4 0.6 0.4\n{1 if index else 2} 0.5 0.4 0.6 0.4\n")
        Image.fromarray(pixels).save(folder / f"{index:02}.png")
    (folder / "classes.txt").write_text("patch\ncommon\nrare\n")
    return read_dataset(folder)


def drawn(dataset, hyp, seed, mosaic=True):
    rng, out = np.random.default_rng(seed), np.empty((128, 160, 3), np.uint8)
    labels = Augmenter(dataset, hyp, Images(dataset, 160).__getitem__)(rng.integers(10, size=8), mosaic, rng, out)
    return out, labels


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.parametrize("focus", [0, 1])
def test_mosaic_labels_lie_on_their_objects(patches, seed, focus):
    out, labels = drawn(patches, replace(PLAIN_COLOUR, flipud=0.5, mosaic_focus=focus), seed)
    for left, top, right, bottom in (xywh_to_xyxy(labels[:, 1:]) * (160, 128, 160, 128)).round().astype(int):
        assert (out[top + 2 : max(bottom - 2, 0), left + 2 : max(right - 2, 0)] > 200).all()
        if not focus:  # focused tiles are cut, so two patches may touch
            assert (out[top:bottom, right + 1 : right + 2] < 128).all()
            assert (out[bottom + 1 : bottom + 2, left:right] < 128).all()


@pytest.mark.parametrize("seed", range(15))
def test_labels_bound_their_objects_under_rotation_shear_and_perspective(patches, seed):
    hyp = replace(PLAIN_COLOUR, degrees=15, shear=5, perspective=0.0005, scale=0.05, translate=0)
    out, labels = drawn(patches, hyp, seed, mosaic=False)
    rows, columns = np.nonzero(out[..., 0] > 127)
    box = xywh_to_xyxy(labels[0, 1:]) * (160, 128, 160, 128)
    assert box == pytest.approx([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], abs=2)


@pytest.mark.parametrize("seed", range(15))
def test_an_objects_labels_stay_on_exactly_one_box(patches, seed):
    _, labels = drawn(patches, Hyp(degrees=30, shear=10, perspective=0.0005, mixup=1, mosaic_focus=0.5), seed)
    assert len(labels) % 2 == 0 and (labels[::2, 0] == 0).all() and (labels[1::2, 0] > 0).all()
    assert (labels[::2, 1:] == labels[1::2, 1:]).all()


@pytest.mark.parametrize("degrees", [0, 20])
def test_a_focused_mosaic_shows_each_images_object_and_labels_all_that_shows(tmp_path, degrees):
    rng = np.random.default_rng(0)
    for index in range(10):
        left, top = rng.integers(141, size=2)
        pixels = np.zeros((160, 160, 3), np.uint8)
        pixels[top : top + 20, left : left + 20] = 255
        Image.fromarray(pixels).save(tmp_path / f"{index}.png")
        (tmp_path / f"{index}.txt").write_text(f"0 {(left + 10) / 160} {(top + 10) / 160} 0.125 0.125\n")
    dataset, hyp = read_dataset(tmp_path), replace(PLAIN_COLOUR, scale=0.1, translate=0, degrees=degrees)
    usual, focused = ([drawn(dataset, replace(hyp, mosaic_focus=on), seed) for seed in range(30)] for on in (0, 1))
    assert np.mean([len(labels) for _, labels in usual]) < 1.5
    assert np.mean([len(labels) for _, labels in focused]) >= (3.5 if degrees else 4)
    for out, labels in focused:
        white = out[..., 0] > 200
        for left, top, right, bottom in (xywh_to_xyxy(labels[:, 1:]) * (160, 128, 160, 128)).round().astype(int):
            white[top:bottom, left:right] = False
        assert white.sum() <= (40 if degrees else 0)  # a tenth of an object may go unlabelled


@pytest.mark.parametrize("seed", range(20))
def test_an_upright_tile_is_drawn_where_its_returned_matrix_says(seed):
    rng, out = np.random.default_rng(seed), np.zeros((90, 90, 2), np.float32)
    ramp = (np.stack(np.meshgrid(np.arange(50), np.arange(40)), -1) + 0.5).astype(np.float32)  # each pixel's own place
    scale = rng.uniform(100, 200, 2) * rng.choice([-1, 1], 2)
    asked = placement(*scale, *(45 - scale / 2))
    matrix = draw_tile(ramp, asked, np.array([0, 0, 1, 1]), (5, 10, 80, 85), out)
    for x, y in rng.integers(15, 75, (10, 2)):
        place = [*out[y, x] / (50, 40), 1]
        assert (matrix @ place)[:2] == pytest.approx((x + 0.5, y + 0.5), abs=0.01)
        assert (np.abs(asked @ place - matrix @ place)[:2] <= np.abs(scale) / (50, 40) * 0.55).all()


def test_the_colour_matrix_acts_as_hsv_gains_do():
    orange = np.array([0.6, 0.4, 0.3])
    hue, saturation, value = colorsys.rgb_to_hsv(*orange)
    assert colorsys.rgb_to_hsv(*colour_matrix(0.02, 1, 1) @ orange)[0] == pytest.approx(hue + 0.02, abs=0.003)
    assert colorsys.rgb_to_hsv(*colour_matrix(0, 0.5, 1) @ orange)[:2] == pytest.approx((hue, saturation / 2), abs=0.05)
    assert colorsys.rgb_to_hsv(*colour_matrix(0, 1, 1.3) @ orange) == pytest.approx((hue, saturation, 1.3 * value))
    assert colour_matrix(0.3, 1.7, 1) @ np.ones(3) == pytest.approx(np.ones(3))


def plans(sampler, epoch=0, first=0):
    return [plan for pool in sampler.pools(epoch, first) for plan in pool]


def test_an_epoch_shows_every_image_and_ranks_split_it(patches):
    sampler = Sampler(patches, 8, 64, 32)
    whole = np.array([plan.sources[:, 0] for plan in plans(sampler)])
    assert whole.shape == (2, 8) and set(whole.ravel()) == set(range(12))
    for rank in range(2):
        assert (
            np.array([p.sources[:, 0] for p in plans(replace(sampler, rank=rank, ranks=2))]) == whole[:, rank::2]
        ).all()
    assert (plans(sampler, first=1)[0].sources == plans(sampler)[1].sources).all()
    assert (plans(sampler, epoch=1)[0].sources != plans(sampler)[0].sources).any()


def test_rect_and_multi_scale_canvases(patches):
    rectangular = plans(Sampler(patches, 2, 256, 32, mosaic_epochs=9, rect=True))
    for plan in rectangular:
        sizes = patches.sizes[plan.sources[:, 0]]
        needed = (sizes * 256 / sizes.max(1, keepdims=True)).max(0).round()
        assert not plan.mosaic and ((needed <= plan.canvas) & (plan.canvas < needed + 32)).all()
    sides = {
        plan.canvas[0] for epoch in range(9) for plan in plans(Sampler(patches, 2, 256, 32, multi_scale=True), epoch)
    }
    assert len(sides) > 4 and sides <= set(range(128, 385, 32))


def test_image_weights_favour_rare_classes_and_keep_backgrounds(patches):
    chances = image_probabilities(patches)
    assert chances[0] / chances[1] == pytest.approx(3) and chances[10:].sum() == pytest.approx(2 / 12)
    sampler = Sampler(patches, 4, 64, 32, image_weights=True)
    counts = np.bincount([i for epoch in range(200) for plan in plans(sampler, epoch) for i in plan.sources[:, 0]])
    assert counts / counts.sum() == pytest.approx(chances, abs=0.01)
    assert rare_class_weights(np.array([1000, 250, 10, 0])).tolist() == [1, 2, 5, 1]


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


def test_the_disk_cache_notices_a_changed_image(shapes, tmp_path):
    dataset = read_dataset(shutil.copytree(shapes.parent, tmp_path / "data") / "data.yaml")
    for shade in (10, 200):
        Image.new("RGB", (128, 128), (shade,) * 3).save(dataset.paths[0])
        images = Images(dataset, 64)
        cache_images(images, "disk", World(torch.device("cpu")))
        assert (images[0] == shade).all()
    assert len(list(images.disk_file().parent.glob(images.disk_file().name[:16] + "*"))) == 1


def test_scoring_batches_hold_each_image_once_with_its_labels_in_place(patches):
    shares = [ScoringLoader(Images(patches, 96), 3, 32, 1, rank=rank, ranks=5) for rank in range(5)]
    batches = [batch for loader in shares for batch in loader]
    assert sorted(index for batch in batches for index in batch.indices) == list(range(12))
    for batch in batches:
        for image, _, *box in batch.targets[batch.targets[:, 4] > 0].tolist():
            rows, columns = np.nonzero(batch.images[int(image), ..., 0].numpy() > 127)
            box = xywh_to_xyxy(np.array(box)) * np.tile(batch.images.shape[2:0:-1], 2)
            assert box == pytest.approx([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], abs=1)


def test_the_bundled_coco_recipe_is_the_default_hyp():
    assert asdict(Hyp(**read_hyp("data/hyps/hyp.scratch-low.yaml"))) == asdict(Hyp())


def test_a_hyp_file_as_typed(tmp_path):
    (tmp_path / "h.yaml").write_text("\ufefflr0: 1e-3  # lower\r\niou_t: 0.2\r\ncls_pw: {no: 2, 007: '3'}\r\n", "utf-8")
    assert read_hyp(tmp_path / "h.yaml") == {"lr0": 0.001, "cls_pw": {"no": 2, "007": 3}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mosiac: 0.1", "mosiac.*mosaic"),
        ("lr0: fast", "lr0.*fast"),
        ("mosaic: 2", "0 to 1"),
        ("box: .nan", "box"),
        ("box:", "box"),
    ],
)
def test_a_wrong_hyp_file_names_the_cause(tmp_path, text, message):
    (tmp_path / "h.yaml").write_text(text)
    with pytest.raises(InputError, match=f"h.yaml.*{message}"):
        read_hyp(tmp_path / "h.yaml")
