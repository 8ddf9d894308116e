"""A host program, run as a script: it makes each library call, and reports what the call changed in its process."""

import gc
import json
import logging
import os
import random
import signal
import sys
import threading
import warnings
from pathlib import Path

import cv2
import matplotlib
import numpy as np
import torch
from PIL import Image, ImageFile

import yolov3

THREADS = 2


def logger_settings():
    """Every logger that is not ours and has a level or a handler. The root logger's name is "root"."""
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    return {
        f"logger {logger.name}": (logger.level, logger.propagate, list(logger.handlers))
        for logger in loggers
        if isinstance(logger, logging.Logger) and logger.name.partition(".")[0] != "yolov3"
    }


def snapshot():
    numpy_state = np.random.get_state(legacy=False)["state"]
    state = {
        "torch's random state": torch.get_rng_state().tolist(),
        "NumPy's random state": (numpy_state["key"].tolist(), numpy_state["pos"]),
        "Python's random state": random.getstate(),
        "torch's threads": torch.get_num_threads(),
        "OpenCV's threads": cv2.getNumThreads(),
        "OpenCV's log level": cv2.utils.logging.getLogLevel(),
        "threads that delay exit": [thread.name for thread in threading.enumerate() if not thread.daemon],
        "autograd": torch.is_grad_enabled(),
        "default dtype": torch.get_default_dtype(),
        "deterministic algorithms": torch.are_deterministic_algorithms_enabled(),
        "cuDNN's benchmark": torch.backends.cudnn.benchmark,
        "NumPy's errors": np.geterr(),
        "NumPy's printing": np.get_printoptions(),
        "Pillow's limits": (Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES),
        "matplotlib's backend": matplotlib.get_backend(),
        "matplotlib's settings": dict(matplotlib.rcParams),
        "garbage collector": (gc.isenabled(), gc.get_freeze_count()),
        "hooks and streams": (sys.excepthook, warnings.showwarning, sys.stdout, sys.stderr),
        "current folder": Path.cwd(),
    }
    state |= {f"variable {name}": value for name, value in os.environ.items()}
    state |= {f"signal {number}": signal.getsignal(number) for number in signal.valid_signals()}
    return state | logger_settings()


def changes(before, after):
    """A logger that a package makes for itself as it is imported is no change."""
    names = before.keys() | {name for name in after if not name.startswith("logger ")}
    return sorted(name for name in names if before.get(name) != after.get(name))


def main(data, cfg):
    matplotlib.use("svg")
    torch.set_num_threads(THREADS)
    cv2.setNumThreads(THREADS)
    weights = "runs/train/exp/weights/best.pt"
    image = np.zeros((48, 64, 3), np.uint8)
    cv2.imwrite("image.png", image)
    calls = {
        "check": lambda: yolov3.check.run(data=data),
        "train": lambda: yolov3.train.run(data=data, cfg=cfg, imgsz=64, batch_size=4, epochs=1, device="cpu"),
        "val": lambda: yolov3.val.run(weights=weights, data=data, report=True),
        "detect": lambda: yolov3.detect.run(weights=weights, source="image.png"),
        "load": lambda: yolov3.load(weights)(image),
        "export": lambda: yolov3.export.run(weights=weights, include=["torchscript", "onnx"]),
    }
    changed = {}
    for name, call in calls.items():
        before = snapshot()
        call()
        changed[name] = changes(before, snapshot())
    Path("changed.json").write_text(json.dumps(changed))


if __name__ == "__main__":
    main(*sys.argv[1:])
