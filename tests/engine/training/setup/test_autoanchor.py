from pathlib import Path

import torch
from runs import checkpoint

from yolov3 import Model, train


def test_anchors_are_refitted_only_when_they_miss_objects(quick):
    Path("strict.yaml").write_text("anchor_t: 1.1")
    runs = ({}, {"hyp": "strict.yaml"}, {"hyp": "strict.yaml", "noautoanchor": True})
    anchors = [checkpoint(train.run(**quick | run).folder)["state_dict"]["model.5.anchors"] for run in runs]
    assert [torch.equal(found, Model(quick["cfg"]).head.anchors) for found in anchors] == [True, False, True]
