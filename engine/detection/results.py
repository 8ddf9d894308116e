"""What a model from `load` returns: one entry an image, in the order given."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ...utils.boxes import xyxy_to_xywh
from ...utils.console import log
from ...utils.errors import InputError
from ...utils.nms import Detections
from ...utils.optional import require
from ...utils.plotting.drawing import draw_detections
from ..output_names import InputFiles, class_folders, distinct, safe_name
from ..runs import create_run_folder
from .pictures import count_classes, cut_out, picture_suffix, save_picture

DEFAULT_FOLDER = "runs/detect/exp"
_CORNERS, _CENTRES = ["xmin", "ymin", "xmax", "ymax"], ["xcenter", "ycenter", "width", "height"]


def normalised(rows: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Return a copy of (n, 6) rows with their boxes as shares of the image's width and height."""
    height, width = image.shape[:2]
    return rows / np.array([width, height, width, height, 1, 1], np.float32)


class Results:
    """Detections in a few images. Every tensor is fp32 and on the CPU.

    `xyxy[i]` is (n, 6): x1, y1, x2, y2 in image i's pixels, confidence, class. `scores[i]` is (n, classes): every
    class's confidence for each of those rows. `t` is the milliseconds an image spent in reading, the network and NMS.
    """

    def __init__(
        self,
        images: Sequence[np.ndarray],
        found: Sequence[Detections],
        origins: Sequence[str],
        names: Mapping[int, str],
        t: tuple[float, ...] = (0.0, 0.0, 0.0),
    ) -> None:
        """`origins` holds each image's path, or just a file name for one that has none."""
        self._images, self._origins = list(images), list(origins)
        self.ims, self.names, self.t, self.n = list(images), dict(names), t, len(images)
        self.files = [os.path.basename(origin) for origin in origins]
        self.xyxy = self.pred = [torch.from_numpy(detections.rows) for detections in found]
        self.scores = [torch.from_numpy(detections.scores) for detections in found]

    @property
    def xywh(self) -> list[Tensor]:
        """As `xyxy`, with centre x, centre y, width, height."""
        return [xyxy_to_xywh(rows) for rows in self.xyxy]

    @property
    def xyxyn(self) -> list[Tensor]:
        """As `xyxy`, from 0 to 1."""
        return [torch.from_numpy(normalised(rows, image)) for image, rows in self._each()]

    @property
    def xywhn(self) -> list[Tensor]:
        """As `xywh`, from 0 to 1."""
        return [xyxy_to_xywh(rows) for rows in self.xyxyn]

    def pandas(self) -> SimpleNamespace:
        """Return `xyxy`, `xywh`, `xyxyn` and `xywhn` as lists of DataFrames, with each row's class name."""
        pandas = require("pandas", "pandas()")

        def table(rows: Tensor, box_columns: list[str]) -> Any:
            frame = pandas.DataFrame(rows.double().numpy(), columns=[*box_columns, "confidence", "class"])
            return frame.astype({"class": int}).assign(name=[self.names[int(label)] for label in rows[:, 5]])

        layouts = {"xyxy": _CORNERS, "xyxyn": _CORNERS, "xywh": _CENTRES, "xywhn": _CENTRES}
        tables = {name: [table(rows, columns) for rows in getattr(self, name)] for name, columns in layouts.items()}
        return SimpleNamespace(**tables, names=self.names, files=self.files)

    def render(self, labels: bool = True) -> list[np.ndarray]:
        """Return drawn RGB copies of the images, and keep them in `ims`. The caller's arrays are not changed."""
        self.ims = list(self._drawn(labels))
        return self.ims

    def show(self, labels: bool = True) -> None:
        """Show each drawn image in the notebook, or else in the system's viewer."""
        for picture, file in zip(self._drawn(labels), self.files, strict=True):
            Image.fromarray(picture).show(file)

    def save(self, labels: bool = True, save_dir: str | Path = DEFAULT_FOLDER, exist_ok: bool = False) -> Path:
        """Save the drawn images, and return their folder: `save_dir`, numbered if it exists."""
        _refuse_a_folder(labels)
        folder = _new_folder(save_dir, exist_ok)
        suffixes = [picture_suffix(Path(file).suffix) for file in self.files]
        paths = [self._inputs.spare(folder / (stem + end)) for stem, end in zip(self._stems, suffixes, strict=True)]
        for picture, path in zip(self._drawn(labels), paths, strict=True):
            save_picture(picture, path)
        log.info(f"Saved {self.n} drawn images in {folder}")
        return folder

    def crop(
        self, save: bool = True, save_dir: str | Path = DEFAULT_FOLDER, exist_ok: bool = False
    ) -> list[dict[str, Any]]:
        """Return each detection's `box`, `conf`, `cls`, `label` and RGB pixels `im`, and save them by class."""
        _refuse_a_folder(save)
        folder, subfolders = _new_folder(save_dir, exist_ok) / "crops" if save else None, class_folders(self.names)
        crops = []
        for (image, rows), stem in zip(self._each(), self._stems, strict=True):
            for number, row in enumerate(rows, 1):
                pixels, label, values = cut_out(image, row), int(row[5]), torch.tensor(row)
                text = f"{self.names[label]} {row[4]:.2f}"
                crops.append({"box": values[:4], "conf": values[4], "cls": values[5], "label": text, "im": pixels})
                if folder:
                    save_picture(pixels, self._inputs.spare(folder / subfolders[label] / f"{stem}_{number}.jpg"))
        if folder:
            log.info(f"Saved {len(crops)} crops in {folder}")
        return crops

    def tolist(self) -> list["Results"]:
        """Return one Results an image. Here too, boxes are in `xyxy[0]`."""
        parts = zip(self._each(), self.scores, self._origins, strict=True)
        return [
            Results([image], [Detections(rows, scores.numpy())], [origin], self.names, self.t)
            for (image, rows), scores, origin in parts
        ]

    def print(self) -> None:
        print(self)

    def __len__(self) -> int:
        return self.n

    def __repr__(self) -> str:
        lines = [
            f"{file} ({image.shape[1]} x {image.shape[0]}): {count_classes(rows, self.names)}"
            for file, (image, rows) in zip(self.files, self._each(), strict=True)
        ]
        return "\n".join(
            [*lines, "An image took {:.1f} ms to read, {:.1f} in the network, {:.1f} in NMS".format(*self.t)]
        )

    def _each(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        # Read from `xyxy` each time, so that a caller who filters it draws and saves what is left.
        return zip(self._images, (rows.numpy() for rows in self.xyxy), strict=True)

    def _drawn(self, labels: bool) -> Iterator[np.ndarray]:
        return (draw_detections(image, rows, self.names, labels=labels) for image, rows in self._each())

    @cached_property
    def _stems(self) -> list[str]:
        return distinct([safe_name(Path(file).stem) for file in self.files])

    @cached_property
    def _inputs(self) -> InputFiles:
        return InputFiles([origin for origin in self._origins if os.path.isabs(origin)])


def _refuse_a_folder(switch: object) -> None:
    """The first argument is a switch, as in ultralytics/yolov3, and a path there would only count as True."""
    if isinstance(switch, str | os.PathLike):
        raise InputError(f"give the folder by name, as save_dir={os.fspath(switch)!r}")


def _new_folder(save_dir: str | Path, exist_ok: bool) -> Path:
    path = Path(save_dir)
    return create_run_folder(path.parent, path.name, exist_ok)
