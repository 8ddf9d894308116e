"""The one place that decides which class a name or an index means, and which classes of two lists are the same.

Two names are the same class if they are equal, if they differ only in case or in how their words are joined, or if they
are in `OTHER_SPELLINGS`. Any other name is another class.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from numbers import Integral

from .errors import InputError, first_few, suggestion

NO_CLASS = -1

# Darknet's and VOC's words for COCO's classes. Their other two, pottedplant and diningtable, only lack a space.
OTHER_SPELLINGS = {"motorbike": "motorcycle", "aeroplane": "airplane", "sofa": "couch", "tvmonitor": "tv"}

# What joins two words. It matters at either end ("A-", "-1") and between digits ("1-2" is not "12").
_WORD_BREAK = re.compile(r"(?<=[^\W\d_])[\s_-]+(?=[^\W_])|(?<=\d)[\s_-]+(?=[^\W\d_])")


def spelling_key(name: str) -> str:
    """Return a text that is the same for every spelling of a class name."""
    folded = unicodedata.normalize("NFC", name).casefold().strip()
    joined = _WORD_BREAK.sub("", folded)
    return OTHER_SPELLINGS.get(joined, joined)


def plain_words(name: str) -> str:
    """Return a name in lower case, with spaces between its words. Labelling tools change capitals and separators."""
    return name.casefold().replace("_", " ").replace("-", " ")


def find_classes(keys: Iterable[object], names: Sequence[str], owner: str = "the model") -> list[int]:
    """Return the index of each class that a user asked for, or raise an InputError that speaks of `owner`.

    An integer is an index. Text is a name first, and an index only if no class has that name.
    """
    by_name = {name: index for index, name in enumerate(names)}
    by_spelling: dict[str, int] | None = None
    indices = []
    for key in keys:
        if isinstance(key, str) and key in by_name:
            indices.append(by_name[key])
        elif isinstance(key, str) and not key.isdecimal():
            by_spelling = by_spelling or _by_spelling(names)
            if spelling_key(key) not in by_spelling:
                hint = suggestion(key, names) or f" It has {first_few(names, 10)}"
                raise InputError(f"{owner} has no class {key!r}.{hint}")
            indices.append(by_spelling[spelling_key(key)])
        else:
            indices.append(_checked_index(key, len(names), owner))
    return indices


def class_positions(names: Sequence[str], among: Sequence[str]) -> list[int]:
    """Return the index in `among` of each of `names`, or NO_CLASS. No two names get the same index.

    Order decides only where `matched_by_order` says so. The caller reports the classes that have no match.
    """
    if matched_by_order(names, among):
        return list(range(len(names)))
    return _positions_by_name(names, among)


def matched_by_order(names: Sequence[str], among: Sequence[str]) -> bool:
    """Say whether two lists can only be paired by order: equally long, no name in common, and one only numbered."""
    if len(names) != len(among) or not (is_numbered(names) or is_numbered(among)):
        return False
    return all(position == NO_CLASS for position in _positions_by_name(names, among))


def is_numbered(names: Sequence[str]) -> bool:
    """Say whether these are the placeholders of classes that have no names: 0, 1, 2 or class0, class1, class2."""
    return all(name.removeprefix("class") == str(index) for index, name in enumerate(names))


def merge_names(lists: Iterable[Sequence[str]]) -> tuple[list[str], list[list[int]]]:
    """Return every class of these lists once, as it was first spelt, and where each list's classes are in the result.

    Only names decide here, never order.
    """
    merged: list[str] = []
    positions_per_list = []
    for names in lists:
        positions = _positions_by_name(names, merged)
        for index, name in enumerate(names):
            if positions[index] == NO_CLASS:
                positions[index] = len(merged)
                merged.append(name)
        positions_per_list.append(positions)
    return merged, positions_per_list


def _positions_by_name(names: Sequence[str], among: Sequence[str]) -> list[int]:
    if list(names) == list(among):
        return list(range(len(names)))
    by_name = {name: index for index, name in enumerate(among)}
    positions = [by_name.get(name, NO_CLASS) for name in names]
    theirs = _by_spelling(among)
    for key, index in _by_spelling(names).items():
        if key in theirs:
            positions[index] = theirs[key]
    return positions


def _by_spelling(names: Sequence[str]) -> dict[str, int]:
    """Index the names by `spelling_key`. Names that share a key, such as "a" and "A", must be spelt exactly."""
    keys = [spelling_key(name) for name in names]
    counts = Counter(keys)
    return {key: index for index, key in enumerate(keys) if counts[key] == 1}


def _checked_index(key: object, class_count: int, owner: str) -> int:
    if isinstance(key, bool) or not isinstance(key, Integral | str):
        raise InputError(f"a class is given by its name or its index, not by {key!r}")
    index = int(key)
    if not 0 <= index < class_count:
        raise InputError(f"{owner} has no class {key}: its classes run from 0 to {class_count - 1}")
    return index
