"""`--hyp`: a file, values such as `lr0=0.002`, or both.

A dict from Python becomes the same text, so that the option can be stored, compared on resuming, and passed to ranks.
"""

import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...utils.errors import InputError

_ASSIGNMENT = re.compile(r"(?P<key>[\w-]+)=(?P<value>.*)", re.DOTALL)


class HypArguments(NamedTuple):
    file: str | None
    values: dict[str, str]  # by key, as text that is not checked yet

    @classmethod
    def parse(cls, arguments: Sequence[str]) -> "HypArguments":
        """Of two values for one key, the later counts. A file may be called `lr=0.1.yaml`."""
        files = []
        values = {}
        for argument in arguments:
            assignment = _ASSIGNMENT.fullmatch(argument)
            if assignment and not argument.lower().endswith((".yaml", ".yml")) and not os.path.isfile(argument):
                values[assignment["key"]] = _one_spelling(assignment["value"])
            elif argument:
                files.append(argument)
        if len(files) > 1:
            raise InputError(
                f"--hyp takes one file at most, and values written as key=value with no spaces, not {' '.join(files)}"
            )
        return cls(files[0] if files else None, values)

    def as_arguments(self) -> list[str]:
        """Return arguments that are equal whenever they mean the same."""
        assignments = [f"{key}={value}" for key, value in sorted(self.values.items())]
        return [self.file, *assignments] if self.file else assignments


def dicts_as_assignments(hyp: object) -> list[object]:
    """Return a caller's `hyp` as a list, with `key=value` for each entry of a dict."""
    arguments: list[object] = []
    items = hyp if isinstance(hyp, list | tuple) else [hyp]
    for item in items:
        if isinstance(item, Mapping):
            arguments += [f"{key}={_as_yaml(value)}" for key, value in item.items()]
        else:
            arguments.append(item)
    return arguments


def _as_yaml(value: object) -> str:
    if hasattr(value, "tolist"):  # NumPy and torch
        value = value.tolist()
    if isinstance(value, Mapping):
        entries = [f"{_as_class_key(key)}: {_as_yaml(weight)}" for key, weight in value.items()]
        return "{" + ", ".join(entries) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_as_yaml, value)) + "]"
    return str(value)


def _as_class_key(key: object) -> str:
    """Quote a name, so that it stays apart from an index."""
    return json.dumps(key, ensure_ascii=False) if isinstance(key, str) else str(key)


def _one_spelling(value: str) -> str:
    """Write 2e-3 and 0.002 alike."""
    try:
        return repr(float(value))
    except ValueError:
        return value.strip()
