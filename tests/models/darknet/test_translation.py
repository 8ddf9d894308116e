"""Translating a .cfg gives a working network, or a message that names the fault."""

import random

import pytest
import torch
from small_darknet import CFG

from yolov3 import InputError, Model
from yolov3.engine.weights.locate import build_model
from yolov3.models.darknet.translation import translate_cfg


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("classes=2", "classes=3", r"line \d+.*need filters=16"),
        ("[upsample]", "[reorg]", r"in \[reorg\]: this layer is not supported"),
        ("num=4", "scale_x_y=0", "scale_x_y takes one number above 0"),
        ("num=4", "new_coords=1", "with new_coords=1, it needs .*activation=logistic"),
        ("num=4", "nms_kind=cornersnms", "nms_kind is default, greedynms or diounms"),
        ("layers = -4", "layers = -4\ngroups=3", "divisible by groups"),
        ("layers = -4", "layers = -4\ngroups=2\ngroup_id=2", "group_id takes one number from 0 to 1"),
        ("groups=2", "xnor=1", "xnor is not supported"),
        ("groups=2", "share_index=0", "share_index is not supported"),
        ("from=-2", "from=-2\nalpha=0", "alpha=0 is not supported"),
        ("groups=2", "stopbackward=1", "training does not follow stopbackward.*--freeze 2"),
        ("probability=.2", "dropblock=1", "dropblock=1 is not supported"),
        ("groups=2", "groups=4", "layer 1.*divisible"),
        ("mask = 2,3", "mask = 2,4", "mask picks among the 4"),
        ("layers = -4", "layers = -2", "cannot be read"),
        ("layers = -4", "layers = 40", "does not come before"),
        ("layers = -1, 0", "layers = -1, 3", "one stride"),
        ("filters=6", "filters=six", "line 7.*filters takes numbers"),
        ("filters=6", "filters=6\nfilters=8", "given twice"),
        ("activation=mish", "activation=stair", "activation is one of"),
        ("size=3\npad=1", "size=3", "pad=1"),
        ("[net]", "nc: 80", "line 1: expected the"),
    ],
)
def test_a_bad_cfg_names_its_fault(tmp_path, old, new, message):
    (tmp_path / "bad.cfg").write_text(CFG.replace(old, new))
    with pytest.raises(InputError, match=rf"bad\.cfg: .*{message}"):
        build_model(str(tmp_path / "bad.cfg"))


def test_any_edit_gives_a_working_network_or_a_message():
    chooser, built = random.Random(0), 0
    values = ["", "0", "-1", "1", "2", "3", "-9", "1e99", "nan", "1,2", "x", "99999999", "0.5"]
    for _ in range(400):
        lines = CFG.splitlines()
        index = chooser.randrange(len(lines))
        changed = f"{lines[index].partition('=')[0]}={chooser.choice(values)}"
        lines[index] = chooser.choice(["", changed, changed, chooser.choice(lines)])
        try:
            model = Model(translate_cfg("\n".join(lines))[0]).eval()
        except ValueError:
            continue
        side = 2 * int(model.stride.max())
        _, raw = model(torch.zeros(1, model.yaml["ch"], side, side))
        assert [tuple(scale.shape[2:4]) for scale in raw] == model.grid_shapes(side, side)
        built += 1
    assert 50 < built < 350


@pytest.mark.parametrize(("name", "parameters"), [("yolov3", 61_949_149), ("yolov3-spp", 62_998_749)])
def test_darknets_own_definitions(real_data, name, parameters):
    with torch.device("meta"):
        model = build_model(str(real_data / "weights" / f"{name}.cfg"))
    assert sum(parameter.numel() for parameter in model.parameters()) == parameters
    assert model.stride.tolist() == [8, 16, 32]
