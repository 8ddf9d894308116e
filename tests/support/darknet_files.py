"""Darknet files with random values, and two other programs that run them: OpenCV 4 and the original Darknet."""

import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from opencv4 import run_in_opencv4

from yolov3 import Model
from yolov3.engine.weights.darknet import stored_layers
from yolov3.models.darknet.translation import translate_cfg

LIBDARKNET = Path("/usr/lib/darknet/libdarknet.so")  # of Debian's `darknet` package

OPENCV_PROGRAM = """
cfg, weights, array = sys.argv[1:]
net = cv2.dnn.readNetFromDarknet(cfg, weights)
net.setInput(np.load(array))
np.save(array, np.concatenate(net.forward(net.getUnconnectedOutLayersNames())))
"""
DARKNET_PROGRAM = """
import sys, numpy as np
from ctypes import *
library, cfg, weights, array = sys.argv[1:]
class Detection(Structure):
    _fields_ = [("box", c_float * 4), ("classes", c_int), ("prob", POINTER(c_float)), ("mask", c_void_p),
                ("objectness", c_float), ("sort_class", c_int)]
darknet = CDLL(library)
darknet.load_network.restype = c_void_p
darknet.get_network_boxes.restype = POINTER(Detection)
net = c_void_p(darknet.load_network(cfg.encode(), weights.encode(), 0))
image, count = np.load(array), c_int()
darknet.network_predict(net, c_void_p(image.ctypes.data))
height, width = image.shape[2:]
found = darknet.get_network_boxes(net, width, height, c_float(0), c_float(0), None, 1, byref(count))
np.save(array, [[*each.box, each.objectness, *each.prob[: each.classes]] for each in found[: count.value]])
"""


def convolutional(filters, size, stride=1, extra="batch_normalize=1\nactivation=leaky"):
    return f"[convolutional]\nfilters={filters}\nsize={size}\nstride={stride}\npad=1\n{extra}\n"


def csp_stage(width):
    """The block of YOLOv4-tiny, which works on the second half of its first convolution's channels."""
    half = convolutional(width // 2, 3)
    inner = f"[route]\nlayers=-1\ngroups=2\ngroup_id=1\n{half}{half}[route]\nlayers=-1,-2\n{convolutional(width, 1)}"
    return f"{convolutional(width, 3)}{inner}[route]\nlayers=-6,-1\n[maxpool]\nsize=2\nstride=2\n"


def v4_tiny(net="width=96\nheight=64\nchannels=3", classes=3, new_coords=False, yolo="nms_kind=greedynms"):
    """Return a .cfg with the layers of YOLOv4-tiny, at an eighth of its width."""

    def head(mask, scale_x_y):
        output = convolutional(3 * (5 + classes), 1, 1, f"activation={'logistic' if new_coords else 'linear'}")
        keys = f"mask={mask}\nanchors=5,7, 11,13, 18,29, 40,41, 45,60, 80,55\nclasses={classes}\nnum=6"
        return f"{output}[yolo]\n{keys}\nscale_x_y={scale_x_y}\nnew_coords={int(new_coords)}\n{yolo}\n"

    backbone = convolutional(4, 3, 2) + convolutional(8, 3, 2) + csp_stage(8) + csp_stage(16) + csp_stage(32)
    coarse = convolutional(64, 3) + convolutional(32, 1) + convolutional(64, 3) + head("3,4,5", 1.05)
    fine = f"[route]\nlayers=-4\n{convolutional(16, 1)}[upsample]\nstride=2\n[route]\nlayers=-1,-11\n"
    return f"[net]\n{net}\n{backbone}{coarse}{fine}{convolutional(32, 3)}{head('1,2,3', 1.2)}"


def write_random(folder, cfg, revision=5):
    """Write net.cfg and net.weights. The header is AlexeyAB's, or with revision 0 the original Darknet's."""
    random = np.random.default_rng(0)
    content = struct.pack("<3iq", 0, 2, revision, 6400)
    for layer in stored_layers(Model(translate_cfg(cfg).spec)):
        for key, tensor in layer.items():
            values = random.normal(0, 0.2, tensor.shape)
            if tensor.ndim == 4:
                values *= 6 / tensor[0].numel() ** 0.5
            elif key.endswith(("bn.weight", "running_var")):
                values = random.uniform(0.5, 1.2, tensor.shape)
            content += values.astype("<f4").tobytes()
    (folder / "net.cfg").write_text(cfg)
    (folder / "net.weights").write_bytes(content)
    return folder / "net.weights"


def in_opencv4(weights, image):
    """Return OpenCV's rows for a (1, channels, height, width) image, as `assert_same_boxes` takes them."""
    array = weights.with_name("opencv.npy")
    np.save(array, image.contiguous().numpy())
    cfg = weights.with_name("opencv.txt")  # without this key, OpenCV sets the confidences under 0.2 to 0
    cfg.write_text(weights.with_suffix(".cfg").read_text().replace("[yolo]", "[yolo]\nthresh=0"))
    run_in_opencv4(OPENCV_PROGRAM, cfg, weights, array)
    return np.load(array)


def in_darknet(weights, image):
    """Do as `in_opencv4` in the original Darknet."""
    if not LIBDARKNET.exists():
        pytest.skip("Debian's darknet package is not installed")
    array = weights.with_name("darknet.npy")
    np.save(array, image.contiguous().numpy())
    command = [sys.executable, "-c", DARKNET_PROGRAM, LIBDARKNET, weights.with_suffix(".cfg"), weights, array]
    subprocess.run(command, check=True, capture_output=True)
    return np.load(array)


def assert_same_boxes(rows, decoded, image, tolerance=1e-3):
    """`rows` are in any order, with boxes normalised and each class's probability multiplied by objectness."""
    height, width = image.shape[2:]
    boxes, objectness, classes = decoded[0].detach().tensor_split([4, 5], 1)
    expected = torch.cat([boxes / torch.tensor([width, height] * 2), objectness, objectness * classes], 1)
    found = torch.from_numpy(rows).float()
    assert found.shape == expected.shape
    distances = torch.cdist(found.asinh(), expected.asinh(), p=float("inf"))  # large sizes are compared by their ratio
    difference = max(distances.amin(0).max(), distances.amin(1).max())
    assert difference < tolerance
    return float(difference)
