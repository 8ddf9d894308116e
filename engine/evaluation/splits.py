"""Which images and classes val.py scores: those that the model's training held out and learnt."""

from collections.abc import Sequence
from pathlib import Path

from ...data.dataset import Dataset
from ...data.reading.read import as_list, read_scoring_split
from ...data.splitting.record import SplitRecord
from ...utils.class_lookup import NO_CLASS, class_positions
from ...utils.console import log
from ...utils.errors import InputError
from ..backends.multi import DetectMultiBackend
from ..classes import align_classes, as_one_class, select_classes
from ..options.val import ValOptions


def is_single_class(options: ValOptions, backend: DetectMultiBackend) -> bool:
    """Say whether all objects are scored as one class."""
    return options.single_cls or all(run.get("single_cls") for run in backend.runs)


def use_training_data(options: ValOptions, backend: DetectMultiBackend) -> None:
    """Point the options at the datasets that the model was trained on; for an ensemble, at those of all its members."""
    recorded: list[str] = []
    for run in backend.runs:
        recorded += map(str, as_list(run.get("data") or []))
        if run.get("skip_bad"):
            options.skip_bad = True
    if not recorded:
        raise InputError(f"{backend.path} does not record its dataset. Give --data")

    options.data = list(dict.fromkeys(recorded))
    for data in options.data:
        if not Path(data).exists():
            trained = backend.path if len(backend.runs) == 1 else "a model of the ensemble"
            raise InputError(f"{trained} was trained on {data}, which is not there now. Give --data")
    log.info(f"Using {', '.join(options.data)}, which the model was trained on")


def read_split(options: ValOptions, backend: DetectMultiBackend, other: DetectMultiBackend | None) -> Dataset:
    """Read the split as the model's training saw it, with its classes numbered as the model's.

    An image counts as held out only if the `other` model, which it is compared with, was not trained on it either.
    """
    data = options.data or []
    split = "val" if options.task == "speed" else options.task
    runs = list(backend.runs)
    if other is not None:
        runs += other.runs
    records = [SplitRecord.from_run(run) for run in runs]
    dataset = read_scoring_split(data, split, options.skip_bad, records)

    trained_classes = _selected_classes(backend, dataset.names)
    if trained_classes:
        dataset = select_classes(dataset, trained_classes)
    if is_single_class(options, backend):
        dataset = as_one_class(dataset)
    else:
        dataset = align_classes(dataset, list(backend.names.values()))
    if not dataset.class_counts().any():
        raise InputError(f"{' '.join(data)}: the {split} split has no objects of the model's classes to score")
    return dataset


def _selected_classes(backend: DetectMultiBackend, names: Sequence[str]) -> list[int]:
    """Return the dataset's classes that `train.py --classes` chose, if every model was trained with that flag."""
    selected = []
    for run in backend.runs:
        if not run.get("classes"):
            return []
        selected += class_positions(run["classes"], names)
    return [position for position in selected if position != NO_CLASS]
