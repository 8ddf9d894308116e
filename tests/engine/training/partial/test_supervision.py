from copy import deepcopy

import numpy as np
import pytest
import torch

from yolov3 import ComputeLoss, Model
from yolov3.data.dataset import Dataset
from yolov3.data.hyp import Hyp
from yolov3.data.loading.annotations import Batch
from yolov3.engine.training.distributed import World
from yolov3.engine.training.optim.optimizers import Schedule
from yolov3.engine.training.partial import supervision as module
from yolov3.engine.training.partial.supervision import Supervision, class_families
from yolov3.engine.training.step import Step

CPU = torch.device("cpu")
LEFT, RIGHT, WHOLE = [0, 0, 0.5, 1], [0.5, 0, 1, 1], [0, 0, 1, 1]


def dataset_of(objects, vouched=((1, 0, 0), (0, 1, 1))):
    """One image, whose objects have these classes."""
    rows = [[label, 0.1 + number / 100, 0.5, 0.1, 0.1] for number, labels in enumerate(objects) for label in labels]
    count = len(rows)
    return Dataset(
        names=[str(index) for index in range(len(vouched[0]))],
        paths=np.array(["a"]),
        sizes=np.array([[64, 64]]),
        starts=np.array([0, count]),
        labels=np.array(rows, np.float32),
        kinds=np.zeros(count, np.uint8),
        areas=np.ones(count, np.float32),
        origins=np.zeros(1, int),
        vouched=np.array(vouched, bool),
    )


def batch_of(tiles):
    """One picture, with an object of class 1 from origin 1 and one of class 0 from origin 0."""
    targets = torch.tensor([[0, 1, 0.8, 0.5, 0.2, 0.2], [0, 0, 0.2, 0.5, 0.2, 0.2], [0] * 6])
    padded = torch.tensor([[*tiles, *[[0.0] * 5] * (8 - len(tiles))]])
    images = torch.randint(256, (1, 64, 64, 3), generator=torch.Generator().manual_seed(0)).byte()
    return Batch(images, targets, torch.zeros(1, 6), torch.tensor([1, 0, 0]), padded)


def test_families_join_classes_through_shared_objects():
    dataset = dataset_of([[3, 5], [4], [1, 5], [0, 2], [1, 6]], vouched=[[0] * 8])
    assert class_families(dataset).tolist() == [0, 1, 0, 1, 4, 1, 1, 7]


@pytest.mark.parametrize(
    ("objects", "known_of_class_0", "known_of_class_1"),
    [
        ([[0], [1], [2]], [1, 1, 1], [1, 1, 1]),  # the classes exclude each other
        ([[0], [1]], [1, 1, 0], [1, 1, 1]),  # nothing is known of class 2, unless it is vouched for
        ([[0, 1], [2]], [1, 0, 1], [0, 1, 1]),  # an object may be both 0 and 1
    ],
)
def test_class_targets_follow_each_objects_own_dataset(mini_cfg, objects, known_of_class_0, known_of_class_1):
    model, dataset = Model(mini_cfg), dataset_of(objects)
    supervision = Supervision(ComputeLoss(model), CPU, dataset, dataset)
    matches = supervision.match(batch_of([[*LEFT, 0], [*RIGHT, 1]]), model.grid_shapes(64, 64))
    for label, expected in enumerate([known_of_class_0, known_of_class_1]):
        assert matches.known_classes[matches.classes[:, label]].int().unique(dim=0).tolist() == [expected]


def test_a_label_of_the_models_own_trains_no_box(mini_cfg):
    model, dataset = Model(mini_cfg), dataset_of([[0], [1], [2]])
    supervision = Supervision(ComputeLoss(model), CPU, dataset, dataset)
    both = batch_of([[*WHOLE, 0]])._replace(origins=torch.zeros(3, dtype=torch.long))  # class 1 is not vouched for

    def terms(batch):
        matches = supervision.match(batch, model.grid_shapes(64, 64))
        return supervision.loss.terms(*model(batch.images.permute(0, 3, 1, 2) / 255, cells=matches.cells), matches)

    alone = terms(both._replace(targets=both.targets[1:]))
    assert terms(both)["box"].item() == pytest.approx(alone["box"].item(), rel=1e-5)
    assert terms(both)["obj"] > alone["obj"]


@pytest.mark.parametrize("at_once", [1, 2**26])
def test_background_weights_follow_the_formula_per_tile(mini_cfg, monkeypatch, at_once):
    monkeypatch.setattr(module, "MAX_LOGITS_AT_ONCE", at_once)
    torch.manual_seed(0)
    model, dataset = Model(mini_cfg), dataset_of([[0], [1], [2]])
    supervision = Supervision(ComputeLoss(model), CPU, dataset, dataset)
    side_by_side = batch_of([[*LEFT, 0], [0.5, 0, 1, 0.5, 1]])
    blended = batch_of([[*WHOLE, 0], [*RIGHT, 1]])
    batch = blended._replace(images=torch.rand(2, 3, 64, 64), tiles=torch.cat([side_by_side.tiles, blended.tiles]))
    features = model.features(batch.images)
    matches = supervision.match(batch, model.grid_shapes(64, 64))
    matches = supervision.weigh_background(matches, batch, model.head, features)

    for logits, weights in zip(model.head(features), matches.background, strict=True):
        scores = logits[..., 5:].sigmoid().permute(0, 2, 3, 1, 4)
        half = scores.shape[1] // 2
        expected = scores[..., 0] / scores.amax(-1)
        expected[0, :half, half:] = (scores[..., 1:].amax(-1) / scores.amax(-1))[0, :half, half:]
        expected[0, half:, half:] = 1  # padding is background
        expected[1, :, half:] = 0  # no class is vouched for by both of the blended tiles
        torch.testing.assert_close(weights, expected.flatten(0, 2))


def make_step(model, device=CPU):
    schedule = Schedule(Hyp("SGD", warmup_epochs=0, warmup_min_batches=0), 10, 10, 64)
    dataset = dataset_of([[0], [1], [2]])
    return Step(model, ComputeLoss(model), schedule, World(torch.device(device)), torch.float32, dataset=dataset)


@pytest.mark.parametrize(("origin", "ignored", "is_taught"), [(0, 0, False), (1, 0, True), (1, 1, False)])
def test_an_unlabelled_object_is_background_only_where_its_class_is_vouched_for(mini_cfg, origin, ignored, is_taught):
    model = Model(mini_cfg)
    for conv in model.head.m:  # it sees class 2 everywhere
        conv.bias.data.view(model.head.na, -1)[:, 4:] = torch.tensor([5.0, -30, -30, 5])
    step = make_step(model)
    region = torch.tensor([[0, 0, 0.5, 0.5, ignored, ignored]])
    step.backward(batch_of([[*WHOLE, origin]])._replace(targets=torch.zeros(3, 6), ignored=region))
    assert (step.losses.means()["obj"] > 1e-6) == is_taught


@pytest.mark.cuda
def test_a_masked_cuda_step_never_synchronises_and_agrees_with_the_cpus(mini_cfg):
    model, batch = Model(mini_cfg), batch_of([[*LEFT, 0], [*RIGHT, 1]])
    on_cpu, on_cuda = make_step(deepcopy(model)), make_step(model, "cuda")
    copied = batch.to(torch.device("cuda"))
    on_cuda(copied, 0)
    torch.cuda.set_sync_debug_mode("error")
    try:
        on_cuda(copied, 1)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    on_cpu(batch, 0), on_cpu(batch, 1)
    assert on_cuda.losses.means() == pytest.approx(on_cpu.losses.means(), rel=1e-2)
