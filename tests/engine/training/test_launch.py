import logging
import os
import signal
import sys

import pytest
import torch
from runs import Killed, kill

from yolov3 import train


def process_state():
    return {
        "random": torch.get_rng_state().tolist(),
        "environment": dict(os.environ),
        "handlers": [signal.getsignal(number) for number in signal.Signals],
        "excepthook": sys.excepthook,
        "levels": [logging.getLogger(name).level for name in ("yolov3", "optuna")],
        "cudnn": torch.backends.cudnn.benchmark,
        "threads": torch.get_num_threads(),
    }


def test_a_run_leaves_the_process_as_it_found_it_also_after_an_error(quick):
    quick |= {"epochs": 1}
    train.run(**quick)  # packages that load on first use may set things up
    torch.manual_seed(123)
    before = process_state()
    train.run(**quick)
    assert process_state() == before
    with pytest.raises(Killed):
        train.run(kill, **quick)
    assert process_state() == before


def test_a_search_leaves_optunas_verbosity(quick):
    optuna = pytest.importorskip("optuna")
    optuna.logging.set_verbosity(optuna.logging.INFO)
    train.run(**quick | {"epochs": 1}, evolve=1)
    assert optuna.logging.get_verbosity() == optuna.logging.INFO
