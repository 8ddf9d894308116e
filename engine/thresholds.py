"""What `--conf-thres` means for a model: one threshold, the model's own per class, or those of a thresholds.json."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ..data.files.text import read_json
from ..utils.class_lookup import find_classes
from ..utils.errors import InputError
from ..utils.files import write_json
from .options.detect import DEFAULT_CONFIDENCE

MAX_FILE_BYTES = 2**24

ClassThresholds = Mapping[str, float] | Mapping[int, float] | Mapping[str | int, float]


def resolve_confidence(
    conf_thres: float | str, names: Sequence[str], trained: Sequence[float] | None
) -> float | list[float]:
    """Return one threshold, or one per class. `trained` are the thresholds that the model holds."""
    if not isinstance(conf_thres, str):
        return conf_thres
    if conf_thres != "auto":
        return _read_thresholds(conf_thres, names)
    if trained is None:
        raise InputError(
            "--conf-thres auto needs a model with a threshold for each class, as train.py keeps in best.pt. "
            "Give a number instead"
        )
    return list(trained)


def listed_thresholds(by_class: ClassThresholds, names: Sequence[str]) -> list[float]:
    """Return each class's threshold from a map by name or index. The classes that it lacks get the default."""
    thresholds = [DEFAULT_CONFIDENCE] * len(names)
    indices = find_classes(by_class, names)
    for index, (key, value) in zip(indices, by_class.items(), strict=True):
        is_number = isinstance(value, int | float | np.floating) and not isinstance(value, bool)
        if not (is_number and 0 <= value <= 1):
            raise InputError(f"the threshold of class {key!r} must be a number from 0 to 1, not {value!r}")
        thresholds[index] = float(value)
    return thresholds


def write_thresholds(path: Path, by_name: Mapping[str, float]) -> None:
    """Write a file that `--conf-thres` takes."""
    write_json(path, by_name)


def _read_thresholds(path: str, names: Sequence[str]) -> list[float]:
    by_name = read_json(Path(path).expanduser(), MAX_FILE_BYTES)
    if not isinstance(by_name, dict) or not by_name:
        raise InputError(f'{path}: should map class names to thresholds, as in {{"cat": 0.6}}')
    try:
        return listed_thresholds(by_name, names)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
