"""A small Darknet network with every classic layer: its .cfg, its weights, and its outputs computed by hand."""

import struct

import numpy as np
import torch
from torch.nn import functional


def convolutional(filters, size, extra="batch_normalize=1\nactivation=leaky"):
    return f"[convolutional]\nfilters={filters}\nsize={size}\npad=1\n{extra}\n"


def yolo(mask):
    head = convolutional(14, 1, "activation=linear")
    return f"{head}[yolo]\nmask = {mask}\nanchors = 4,5, 6,7,  20,21, 30,31\nclasses=2\nnum=4\njitter=.3\n"


CFG = "".join(
    [
        "[net]\n# a comment\nwidth=96\nheight=64\nchannels=3\n",
        convolutional(6, 3, "stride=2\nbatch_normalize=1\nactivation=leaky"),  # 0
        convolutional(10, 3, "groups=2\nactivation=mish"),
        "[shortcut]\nfrom=-2\nactivation=leaky\n",  # 2
        "[maxpool]\nsize=2\nstride=2\n",
        "[maxpool]\nsize=2\nstride=1\n",  # 4
        "[maxpool]\nsize=5\nstride=1\n",
        "[route]\nlayers=-1,-2\n",  # 6
        "[dropout]\nprobability=.2\n",
        yolo("2,3"),  # 8, 9
        "[route]\nlayers = -4\n",
        convolutional(5, 1),  # 11
        "[upsample]\nstride=2\n",
        "[route]\nlayers = -1, 0\n",  # 13
        yolo("0,1"),
    ]
)
# outputs, inputs per group, size, normalised
CONVOLUTIONS = [(6, 3, 3, True), (10, 3, 3, False), (14, 20, 1, False), (5, 20, 1, True), (14, 11, 1, False)]


def random_layers():
    generator = torch.Generator().manual_seed(0)
    layers = []
    for outputs, inputs, size, normalised in CONVOLUTIONS:
        layer = {"bias": torch.randn(outputs, generator=generator) / 2 - 0.3}
        if normalised:
            scale, mean, variance = torch.rand(3, outputs, generator=generator)
            layer |= {"scale": scale / 20, "mean": mean, "variance": variance / 500 + 0.001}
        layers.append(layer | {"weight": torch.randn(outputs, inputs, size, size, generator=generator) / 5})
    return layers


LAYERS = random_layers()


def weights_bytes(layers=LAYERS, old_header=False):
    header = struct.pack("<4i", 0, 1, 0, 64) if old_header else struct.pack("<3iq", 0, 2, 0, 64)
    return header + b"".join(value.numpy().tobytes() for layer in layers for value in layer.values())


def by_hand(images, eps=1e-5, pool_edge=-np.inf):
    def convolve(x, index, **options):
        layer = {key: value if key == "weight" else value[:, None, None] for key, value in LAYERS[index].items()}
        x = functional.conv2d(x, layer["weight"], padding=layer["weight"].shape[-1] // 2, **options)
        if "mean" in layer:
            x = (x - layer["mean"]) / (layer["variance"] + eps).sqrt() * layer["scale"]
        return x + layer["bias"]

    def leaky(x):
        return torch.where(x > 0, x, 0.1 * x)

    def pool(x, size, stride, edge=-np.inf):
        padding = [(size - 1) // 2, size // 2] * 2
        return functional.pad(x, padding, value=edge).unfold(2, size, stride).unfold(3, size, stride).amax((4, 5))

    def decode(x, anchors, stride):
        return [
            [
                (t[0].sigmoid() + i) * stride,
                (t[1].sigmoid() + j) * stride,
                t[2].exp() * w,
                t[3].exp() * h,
                *t[4:].sigmoid(),
            ]
            for (w, h), logits in zip(anchors, x[0].split(7), strict=True)
            for j, row in enumerate(logits.permute(1, 2, 0))
            for i, t in enumerate(row)
        ]

    first = leaky(convolve(images, 0, stride=2))
    summed = functional.mish(convolve(first, 1, groups=2))
    summed[:, :6] += first
    pooled = pool(pool(leaky(summed), 2, 2), 2, 1, pool_edge)
    joined = torch.cat([pool(pooled, 5, 1), pooled], 1)
    upsampled = leaky(convolve(joined, 3)).repeat_interleave(2, 2).repeat_interleave(2, 3)
    fine = decode(convolve(torch.cat([upsampled, first], 1), 4), [(4, 5), (6, 7)], 2)
    return torch.tensor([fine + decode(convolve(joined, 2), [(20, 21), (30, 31)], 4)])


IMAGES = torch.rand(1, 3, 12, 20, generator=torch.Generator().manual_seed(1))


def assert_right(decoded):
    torch.testing.assert_close(decoded, by_hand(IMAGES), rtol=1e-3, atol=1e-3)
