import pytest

from yolov3.data.hyp import Hyp
from yolov3.engine.training.optim.optimizers import Schedule


def test_the_schedule_of_the_coco_recipe():
    schedule = Schedule(Hyp(), epochs=100, batches_per_epoch=50, batch_size=16)
    assert (schedule.lr(0), schedule.lr(0, bias=True), schedule.momentum(0), schedule.accumulation_at(0)) == (
        0,
        0.1,
        0.8,
        1,
    )
    assert (schedule.momentum(150), schedule.accumulation_at(150)) == (pytest.approx(0.937), 4)
    assert [schedule.lr(2500), schedule.lr(5000, bias=True)] == pytest.approx([0.00505, 0.0001])
    assert Schedule(Hyp(), 100, 50, 16, cosine=True).lr(1250) == pytest.approx(0.01 - 0.0099 * (1 - 0.5**0.5) / 2)
    assert Schedule(Hyp(), 100, 5, 16).warmup_progress(50) == 0.5
