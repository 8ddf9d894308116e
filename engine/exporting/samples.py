"""The images that an export is calibrated and checked on."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from ...data.images import read_image
from ...data.letterbox import SQUARE_LETTERBOX, Fit, Letterbox
from ...data.reading.fetching import NotDownloadedError
from ...data.reading.read import describe_dataset, read_dataset
from ...data.tiling import windows_of
from ...models.grey import RGB_CHANNELS, in_channels
from ...utils.console import log
from ...utils.errors import InputError, NoLabelsError
from ..backends.exported import CPU
from ..devices import network_input
from ..options.export import ExportOptions
from ..weights.locate import is_names_file

PATTERN_GRIDS = (4, 16, 64)  # the blobs per side, in each layer of the pattern


@dataclass(frozen=True)
class Samples:
    """Images of `--data` or, if there are none, a generated pattern."""

    paths: list[str]
    fit: Fit = SQUARE_LETTERBOX
    channels: int = RGB_CHANNELS
    tile: bool = False  # whether each image gives one of its tiles, as the network will see them

    def batch(self, start: int, count: int, size: tuple[int, int]) -> Tensor:
        """Return (count, channels, height, width) in 0..1 for a `size` of (width, height). The images may repeat."""
        if self.paths:
            canvases = [self._canvas(index, size) for index in range(start, start + count)]
            images = torch.from_numpy(np.stack(canvases))
        else:
            images = pattern_images(count, size)
        return in_channels(network_input(images, CPU, torch.float32), self.channels).contiguous()

    def _canvas(self, index: int, size: tuple[int, int]) -> np.ndarray:
        path = self.paths[index % len(self.paths)]
        if not self.tile:
            return _fitted(read_image(path, None if self.fit.stretch else max(size)), size, self.fit)
        image = read_image(path)
        height, width, _ = image.shape
        windows = windows_of((width, height), size)
        window = windows[np.random.default_rng(index).integers(len(windows))]
        return _fitted(window.cut(image), size, self.fit)


def choose_samples(options: ExportOptions) -> Samples:
    """Choose from all over the training split of `--data`, so that calibration does not see what is scored."""
    data = options.data
    if not data or is_names_file(data):
        if options.int8:
            raise InputError("--int8 is calibrated on images like those it will see; give a folder of them as --data")
        return Samples([])

    splits = describe_dataset(data).splits
    split = "train" if "train" in splits else next(iter(splits), "train")
    try:
        paths = read_dataset(data, split, skip_bad=True).paths
    except NoLabelsError as error:
        paths = np.array(error.images)
    except NotDownloadedError:
        log.info(f"The images of {data} are not on this machine, so the export is checked on a generated pattern")
        return Samples([])
    shuffled = np.random.default_rng(0).permutation(paths)
    return Samples(shuffled[: options.calibration_images].tolist())


def pattern_images(count: int, size: tuple[int, int]) -> Tensor:
    """Return (count, height, width, 3) uint8 images of (width, height), with blobs of several sizes and fine noise."""
    random = np.random.default_rng(0)
    width, height = size
    levels_per_layer = 255 // len(PATTERN_GRIDS)
    images = np.zeros((count, height, width, 3), np.uint8)
    for image in images:
        for grid in PATTERN_GRIDS:
            blobs = random.integers(0, levels_per_layer, (grid, grid, 3), np.uint8)
            cv2.add(image, cv2.resize(blobs, size), dst=image)
    return torch.from_numpy(images)


def _fitted(image: np.ndarray, size: tuple[int, int], fit: Fit) -> np.ndarray:
    height, width = image.shape[:2]
    letterbox = Letterbox((width, height), fit.scaled((width, height), size), size)
    return letterbox.draw(image)
