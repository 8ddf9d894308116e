"""A dataset's class names, and the tree that `parents` makes of them."""

from collections import Counter
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

from ...utils.errors import InputError, suggestion
from ..files.paths import Finder, join
from ..files.text import read_text
from ..formats.annotations import Annotations, class_name, number, shown
from ..limits import MAX_ANCESTORS, MAX_CLASSES, MAX_YAML_BYTES
from .pairing import IMAGE_FOLDERS, LABEL_FOLDERS

_NAMES_FILES = ("classes.txt", "_darknet.labels", "_classes.txt", "labels.txt", "classes.labels")


def whole_number(value: object, what: str) -> int:
    result = number(value, what)
    if not result.is_integer() or result < 0:
        raise ValueError(f"{what} {shown(value)} is not a whole number from 0 up")
    return int(result)


def checked_names(names: Any) -> list[str]:
    """Return the names from a list or an `index: name` mapping, or raise ValueError."""
    if isinstance(names, dict):
        by_index = {whole_number(key, "in names, the index"): name for key, name in names.items()}
        if gaps := [index for index in range(len(names)) if index not in by_index]:
            raise ValueError(f"names has no class {gaps[0]}; number the classes from 0, without gaps")
        names = [by_index[index] for index in range(len(names))]
    if not 0 < len(names) <= MAX_CLASSES:
        raise ValueError(f"there are {len(names):,} class names; a dataset has from 1 to {MAX_CLASSES:,}")
    for index, name in enumerate(names):
        if not isinstance(name, str) or not name.strip():
            raise ValueError(f"class {index} needs a name, not {shown(name or '')}")
    names = [class_name(name) for name in names]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(f"the class name {name!r} is given {count} times; give each class its own")
    return names


def numbered_names(count: int) -> list[str]:
    if not 0 < count <= MAX_CLASSES:
        raise ValueError(f"nc is {count}; a dataset has from 1 to {MAX_CLASSES:,} classes")
    return [str(index) for index in range(count)]


def read_names_file(path: str) -> list[str]:
    """Read one name a line. A blank line among them is refused, as tools disagree on whether it counts."""
    try:
        return checked_names(read_text(path, MAX_YAML_BYTES).rstrip().splitlines())
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


def names_files(folders: Sequence[str], finder: Finder) -> list[str]:
    """Return each `classes.txt` or `.names` file in these folders or their label folders."""
    places = [p for folder in folders for p in (folder, *finder.subfolders(folder, LABEL_FOLDERS + IMAGE_FOLDERS))]
    return [
        join(place, name)
        for place in dict.fromkeys(places)
        for name in finder.listing(place).files
        if name.lower() in _NAMES_FILES or name.lower().endswith(".names")
    ]


def names_left_by_a_tool(folders: Sequence[str], finder: Finder) -> list[str] | None:
    """Return the names in the `names_files` of these folders, which must agree."""
    found = {path: read_names_file(path) for path in names_files(folders, finder)}
    if not found:
        return None
    fullest = max(found, key=lambda path: len(found[path]))
    for path, names in found.items():
        if names != found[fullest][: len(names)]:
            raise InputError(f"{path} and {fullest} name different classes; keep one, or give `names` in a YAML")
    return found[fullest]


def names_in_labels(everything: Sequence[Annotations]) -> list[str]:
    """Return COCO categories in the order of their ids, then other names sorted. Bare indices name themselves."""
    ids: dict[str, int] = {}
    for annotations in reversed(everything):
        ids |= annotations.category_ids
    words = {word for annotations in everything for word in annotations.words}
    names = sorted(ids, key=lambda name: (ids[name], name))
    names += sorted(word for word in words if isinstance(word, str) and word not in ids)
    indices = [word for word in words if isinstance(word, int) and 0 <= word < MAX_CLASSES]
    if indices and names:
        raise ValueError(
            f"some labels give a class by number ({indices[0]}) and some by name ({names[0]!r}); list the names in "
            "order, in a classes.txt or under `names` in a YAML"
        )
    return checked_names(names) if names else numbered_names(max(indices, default=0) + 1)


def lineages(parents: Any, names: Sequence[str]) -> list[list[int]]:
    """Return each class with all its ancestors, from a mapping of child to parent or parents."""
    if not isinstance(parents, dict):
        raise ValueError(f"parents takes `child: parent` lines, not {shown(parents)}")
    index = {name: position for position, name in enumerate(names)}
    graph = {child: above if isinstance(above, list) else [above] for child, above in parents.items() if above}
    for name in (name for child, above in graph.items() for name in (child, *above)):
        if not isinstance(name, str) or name not in index:
            raise ValueError(f"parents mentions {shown(name)}, which is not in names.{suggestion(name, names)}")
    lines = [{position} for position in range(len(names))]
    try:
        for name in TopologicalSorter(graph).static_order():
            lines[index[name]].update(*(lines[index[parent]] for parent in graph.get(name, ())))
            if len(lines[index[name]]) > MAX_ANCESTORS + 1:
                raise ValueError(f"in parents, {name!r} has more than the limit of {MAX_ANCESTORS} ancestors")
    except CycleError as error:
        raise ValueError(f"parents goes round in a circle: {' > '.join(error.args[1][:20])}") from None
    return [sorted(line) for line in lines]
