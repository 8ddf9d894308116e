"""Choosing a dataset's classes, and lining them up with a model's."""

from collections.abc import Sequence

from ..data.dataset import Dataset
from ..data.errors import InputError, suggestion
from ..utils.console import log


def as_one_class(dataset: Dataset) -> Dataset:
    """Return the dataset with every object as class 0; one with several labels stays one object."""
    return dataset if len(dataset.names) == 1 else dataset.relabel(["item"], [0] * len(dataset.names))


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


def positions_by_name(names: Sequence[str], among: Sequence[str]) -> list[int]:
    """Return where each name stands in `among`, or -1. Case, spaces and underscores count only to break a tie."""

    def plain(name: str) -> str:
        return name.casefold().replace("_", "").replace(" ", "")

    if list(names) == list(among):
        return list(range(len(names)))
    exact, loose = ({key(name): index for index, name in enumerate(among)} for key in (str, plain))
    return [exact.get(name, loose.get(plain(name), -1)) for name in names]


def is_unnamed(names: Sequence[str]) -> bool:
    """Say whether these are only placeholders for class indices."""
    return all(name.removeprefix("class") == str(index) for index, name in enumerate(names))


def align_classes(dataset: Dataset, model_names: Sequence[str]) -> Dataset:
    """Return the dataset with its classes numbered as the model's are, matched by name."""
    positions = positions_by_name(dataset.names, model_names)
    unknown = [name for name, position in zip(dataset.names, positions, strict=True) if position < 0]
    if len(dataset.names) == len(model_names):
        in_place = all(position in (-1, index) for index, position in enumerate(positions))
        unnamed = is_unnamed(model_names) or is_unnamed(dataset.names)
        # A few other spellings, such as Darknet's motorbike and aeroplane, leave no doubt about the order.
        if unnamed or len(model_names) == 1 or (in_place and len(unknown) <= len(positions) / 4):
            if unknown and not unnamed:
                log.info(
                    f"The model names {len(unknown)} of the classes otherwise, such as {unknown[0]!r}: matched by order"
                )
            return dataset
    if len(unknown) == len(positions):
        raise InputError(
            f"the model's {len(model_names)} classes ({', '.join(model_names[:5])}, ...) and the dataset's "
            f"{len(positions)} ({', '.join(dataset.names[:5])}, ...) share no name. Check --weights and --data, or "
            "score the boxes alone with --single-cls"
        )
    if unknown:
        log.warning(
            f"{len(unknown)} of the dataset's classes are not the model's and are not scored: {', '.join(unknown[:10])}"
        )
    return dataset.relabel(model_names, positions)
