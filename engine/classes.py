"""Choosing a dataset's classes, and lining them up with a model's."""

from collections.abc import Sequence
from dataclasses import replace

from ..data.dataset import Dataset
from ..utils.console import log
from ..utils.errors import InputError, first_few, suggestion


def as_one_class(dataset: Dataset) -> Dataset:
    """Return the dataset with every object as class 0; one with several labels stays one object."""
    if len(dataset.names) == 1:
        return dataset
    return replace(dataset.relabel(["item"], [0] * len(dataset.names)), category_ids=None)


def select_classes(dataset: Dataset, wanted: Sequence[str]) -> Dataset:
    """Keep the classes given by name or index, in the dataset's order. Images left without objects are backgrounds."""
    by_text = {str(index): index for index in range(len(dataset.names))}
    by_text |= {name: index for index, name in enumerate(dataset.names)}
    for text in wanted:
        if text not in by_text:
            count = len(dataset.names)
            raise InputError(
                f"--classes: {text!r} is none of the dataset's {count} classes.{suggestion(text, by_text)}"
            )
    kept = sorted({by_text[text] for text in wanted})
    new_index = [kept.index(index) if index in kept else -1 for index in range(len(dataset.names))]
    return dataset.relabel([dataset.names[index] for index in kept], new_index)


def class_positions(names: Sequence[str], among: Sequence[str]) -> list[int]:
    """Return where each class stands in `among`, or -1: by name, or by order where that leaves no doubt."""
    in_order = list(range(len(names)))
    if len(names) == len(among) and (list(names) == list(among) or _is_unnamed(names) or _is_unnamed(among)):
        return in_order
    exact, loose = ({key(name): index for index, name in enumerate(among)} for key in (str, _plain))
    positions = [exact.get(name, loose.get(_plain(name), -1)) for name in names]
    in_place = len(names) == len(among) and all(found in (-1, index) for index, found in enumerate(positions))
    # A few other spellings, such as Darknet's motorbike and aeroplane.
    return in_order if in_place and positions.count(-1) <= len(names) // 10 else positions


def _plain(name: str) -> str:
    return name.casefold().replace("_", "").replace(" ", "")


def _is_unnamed(names: Sequence[str]) -> bool:
    return all(name.removeprefix("class") == str(index) for index, name in enumerate(names))


def align_classes(dataset: Dataset, model_names: Sequence[str]) -> Dataset:
    """Return the dataset with its classes numbered as the model's are."""
    positions = class_positions(dataset.names, model_names)
    if positions == list(range(len(model_names))):
        return dataset
    unknown = [name for name, position in zip(dataset.names, positions, strict=True) if position < 0]
    if len(unknown) == len(positions):
        raise InputError(
            f"the model's {len(model_names)} classes ({first_few(model_names)}) and the dataset's "
            f"{len(positions)} ({first_few(dataset.names)}) share no name. Check --weights and --data, or "
            "score the boxes alone with --single-cls"
        )
    if unknown:
        log.warning(f"the model lacks {len(unknown)} classes, which are not scored: {', '.join(unknown[:10])}")
    return dataset.relabel(model_names, positions)
