"""A real network with weights set by hand, so that the right detections are known without training.

It reports each 32-pixel cell that holds bright red, green or blue, as a box that is exactly that cell.
"""

import json

import cv2
import numpy as np
import torch
from PIL import Image

from yolov3 import Model
from yolov3.engine.weights.checkpoint import Weights, save_checkpoint, to_checkpoint

RED, GREEN, BLUE, YELLOW = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0)
CLASS_LOGITS = (4.0, 2.0, 0.0)
CONFIDENCES = torch.tensor(CLASS_LOGITS).sigmoid().tolist()  # 0.982, 0.881 and 0.5


def colour_finder(names=("red", "green", "blue"), imgsz=128, **facts):
    spec = {
        "nc": 3,
        "depth_multiple": 1.0,
        "width_multiple": 1.0,
        "anchors": [[32, 32]],
        "activation": "nn.ReLU()",
        "backbone": [[-1, 1, "Conv", [8, 1, 1]]] + [[-1, 1, "nn.MaxPool2d", [2, 2, 0]]] * 5,
        "head": [[[5], 1, "Detect", ["nc", "anchors"]]],
    }
    model = Model(spec).eval().requires_grad_(False)
    unit, head = model.model[0], model.head.m[0]
    for tensor in (unit.conv.weight, head.weight, head.bias):
        tensor.zero_()
    unit.bn.running_var.fill_(1 - unit.bn.eps)
    unit.bn.bias[:3] = -1  # with a weight of 2, a channel gives 0 up to half brightness and 1 at full
    head.bias[4:] = -12
    for channel, logit in enumerate(CLASS_LOGITS):
        unit.conv.weight[channel, channel] = 2
        head.weight[4, channel] = 30
        head.weight[5 + channel, channel] = 12 + logit
    model.names = list(names)
    return Weights(model, imgsz, **facts)


def save_colour_finder(path, **facts):
    path.parent.mkdir(parents=True, exist_ok=True)
    save_checkpoint(to_checkpoint(colour_finder(**facts)), path)
    return path


def scene(*spots, size=(128, 96), cell=32):
    """Return a black RGB image with a spot in each (column, row, colour) cell."""
    image = np.zeros((size[1], size[0], 3), np.uint8)
    for column, row, colour in spots:
        image[row * cell :, column * cell :][cell // 4 : cell * 3 // 4, cell // 4 : cell * 3 // 4] = colour
    return image


def save_scene(path, *spots, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(scene(*spots, **options)).save(path)
    return path


def save_video(path, images, fps=12.5):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), fps, images[0].shape[1::-1])
    for image in images:
        writer.write(cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
    writer.release()
    return path


def read_video(path):
    """Return the number of frames that can be decoded, and their rate."""
    capture, count = cv2.VideoCapture(str(path)), 0
    while capture.read()[0]:
        count += 1
    return count, capture.get(cv2.CAP_PROP_FPS)


def read_json(folder):
    return json.loads((folder / "detections.json").read_text(encoding="utf-8"))


def files_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
