import pytest
import torch

from yolov3.models.branches import Branch, can_join, join_branches, multiply_adds, split_branches
from yolov3.models.yolo import Model

IMAGES = torch.rand(2, 3, 64, 96, generator=torch.Generator().manual_seed(0))


def network(cfg, names, seed, shares=None, fork=0):
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        model = Model(cfg, nc=len(names)).eval()
    model.names = list(names)
    model.head.anchors *= 1 + seed
    if shares:
        model.model[:fork].load_state_dict(shares.model[:fork].state_dict())
    return model


@torch.no_grad()
def assert_reports_as(joined, branches):
    """Each branch's rows hold its own boxes and scores, and no score for any other class."""
    parts = joined(IMAGES)[0].chunk(len(branches), dim=1)
    for rows, (model, classes) in zip(parts, branches, strict=True):
        own = model(IMAGES)[0]
        expected = torch.zeros_like(rows)
        expected[..., :5] = own[..., :5]
        for name in classes:
            expected[..., 5 + joined.names.index(name)] = own[..., 5 + model.names.index(name)]
        torch.testing.assert_close(rows, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("fork", range(6))
@pytest.mark.parametrize(("old_names", "new_names"), [("abc", "de"), ("a", "d"), ("ab", "bd")])
def test_a_joined_model_reports_what_each_branch_does(mini_cfg, fork, old_names, new_names):
    old = network(mini_cfg, old_names, 0)
    new = network(mini_cfg, new_names, 1, old, fork)
    branches = [Branch(old, old.names), Branch(new, new.names)]
    joined = join_branches(branches, sorted({*old_names, *new_names}, reverse=True))

    assert len(joined.model) == 5 + (5 - fork) + 1
    assert_reports_as(joined, branches)
    torch.testing.assert_close(Model(joined.yaml).head.anchors, joined.head.anchors)


def test_branches_come_apart_and_join_again_with_a_third():
    cfg = Model("yolov3-slim.yaml").yaml | {"width_multiple": 0.05}
    first = network(cfg, "abc", 0)
    branches = [Branch(first, ["c"]), Branch(network(cfg, "d", 1, first, 7), ["d"])]
    parts = split_branches(join_branches(branches, "dc"))
    third = Branch(network(cfg, "ef", 2, first, 12), ["e", "f"])

    assert all(can_join(first, part.model) for part in parts)
    assert_reports_as(join_branches([*parts, third], "cdef"), [*branches, third])
    assert_reports_as(join_branches([parts[1], third], "def"), [branches[1], third])


def test_multiply_adds_follow_the_formula(mini_cfg):
    convolutions = [3 * 8 * 9 * 8**2, 8 * 16 * 9 * 4**2, 16 * 16 * 9 * 2**2]
    bottleneck = (16 * 8 + 8 * 16 * 9) * 2**2
    assert multiply_adds(Model(mini_cfg)) == [*convolutions, bottleneck, 16 * 24 * 9]


@pytest.mark.parametrize("records", [3, [], [{"fork": 0}], [{"fork": 0, "classes": [7]}], [{"fork": 2, "classes": []}]])
def test_a_faulty_record_of_branches_is_refused(mini_cfg, records):
    with pytest.raises(ValueError, match="`branches` does not fit"):
        split_branches(Model(Model(mini_cfg).yaml | {"branches": records}))
