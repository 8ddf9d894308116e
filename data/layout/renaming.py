"""A dataset YAML's `rename:`, which gives classes other names. Classes that get the same name become one."""

from collections.abc import Sequence
from typing import NamedTuple

from ...utils.class_lookup import find_classes
from ..files.yaml_files import YamlValue
from ..formats.values import class_name, shown


class Renaming(NamedTuple):
    names: list[str]  # after renaming
    new_index: list[int]  # for each class as it is listed, its index in `names`

    def of_category_ids(self, ids: list[int] | None) -> list[int] | None:
        """Return each new class's id in COCO results, which is that of the first class that it joins."""
        if ids is None:
            return None
        first_ids: dict[int, int] = {}
        for index, own in zip(self.new_index, ids, strict=True):
            first_ids.setdefault(index, own)
        return list(first_ids.values())

    def of_parents(self, parents: YamlValue, listed: Sequence[str]) -> YamlValue:
        """Return the YAML's `parents` with the new names. It may use either those or the `listed` ones."""
        if not isinstance(parents, dict) or self.names == list(listed):
            return parents
        new_names = {name: self.names[index] for name, index in zip(listed, self.new_index, strict=True)}
        renamed: dict[str, list[YamlValue]] = {}
        for child, typed in parents.items():
            new_child = new_names.get(child, child)
            own_parents = typed if isinstance(typed, list) else [typed]
            for parent in own_parents:
                new_parent = new_names.get(parent, parent) if isinstance(parent, str) else parent
                is_now_its_parent = new_parent == new_child and parent != child
                if parent and not is_now_its_parent:
                    renamed.setdefault(new_child, []).append(new_parent)
        return dict(renamed)


def apply_rename(rename: YamlValue, listed: Sequence[str], source: object) -> Renaming:
    """Apply `old: new` lines to the `listed` names, all at once, or raise ValueError. `old` may be an index."""
    if not rename:
        return Renaming(list(listed), list(range(len(listed))))
    if not isinstance(rename, dict):
        raise ValueError(f"rename takes `old name: new name` lines, not {shown(rename)}")
    new_names: dict[int, str] = {}
    old_indices = find_classes(rename, listed, f"{source}: cannot rename, as the dataset")
    for index, (old, new) in zip(old_indices, rename.items(), strict=True):
        if not isinstance(new, str) or not new.strip():
            raise ValueError(f"in rename, {old!r} needs one new name, as in `automobile: car`")
        if new_names.setdefault(index, class_name(new)) != class_name(new):
            raise ValueError(f"rename gives {listed[index]!r} two new names; keep one")

    renamed = [new_names.get(index, name) for index, name in enumerate(listed)]
    names = list(dict.fromkeys(renamed))
    index_of_name = {name: index for index, name in enumerate(names)}
    return Renaming(names, [index_of_name[name] for name in renamed])
