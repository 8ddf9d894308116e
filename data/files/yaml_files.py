"""Read a dataset or hyperparameter YAML as plain text values. Nothing in it is constructed or executed."""

from pathlib import Path
from typing import Any

import yaml

from ...utils.errors import InputError
from ..limits import MAX_YAML_BYTES, MAX_YAML_DEPTH, MAX_YAML_VALUES
from .text import read_text

_STANDARD_TAG = "tag:yaml.org,2002:"
_NULL = _STANDARD_TAG + "null"
_MERGE = _STANDARD_TAG + "merge"
_TAB_WIDTH = 4
_LONGEST_LINE_SHOWN = 80

YamlValue = str | list["YamlValue"] | dict[str, "YamlValue"] | None


def read_yaml(path: str | Path) -> dict[str, Any]:
    """Return the file's `key: value` lines as dicts, lists and text.

    Scalars stay as typed, so that a class called `no` or `007` keeps its name; callers convert numbers. An empty value
    is None, as is a top-level `null`.
    """
    text = read_text(path, MAX_YAML_BYTES)
    try:
        # YAML forbids tabs, and text pasted from a web page is indented with no-break spaces.
        root = yaml.compose(text.expandtabs(_TAB_WIDTH).replace("\xa0", " "), _CountingLoader)
    except _TooManyValues:
        raise InputError(f"{path}: has more than {MAX_YAML_VALUES:,} values") from None
    except yaml.MarkedYAMLError as error:
        raise InputError(_syntax_message(path, text, error)) from error
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise InputError(f"{path}: is not valid YAML: {str(error).splitlines()[0]}") from error
    except RecursionError:
        raise InputError(f"{path}: is nested more than {MAX_YAML_DEPTH} deep") from None
    if root is None or root.tag == _NULL:
        return {}
    converter = _Converter(path)
    if not isinstance(root, yaml.MappingNode):
        raise converter.refuse(root, "expected `key: value` lines, with a space after the colon")
    converter.admit(root, depth=0)
    return converter.mapping(root, depth=1)


class _TooManyValues(Exception):
    pass


class _CountingLoader(yaml.SafeLoader):
    """Stops early in a file that is sure to be refused, since parsing is slow."""

    node_count = 0

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        is_key = isinstance(parent, yaml.MappingNode) and index is None
        if not is_key:
            self.node_count += 1
        if self.node_count > MAX_YAML_VALUES:
            raise _TooManyValues
        return super().compose_node(parent, index)


def _syntax_message(path: str | Path, text: str, error: yaml.MarkedYAMLError) -> str:
    # An unclosed bracket or a missing colon is noticed lines later; the context says where it began.
    began_earlier = error.context_mark and "block" not in (error.context or "")
    mark = error.context_mark if began_earlier else error.problem_mark
    line_index = mark.line if mark else 0
    lines = text.splitlines()
    line = ""
    if line_index < len(lines):
        line = lines[line_index].strip()[:_LONGEST_LINE_SHOWN]
    advice = ""
    if "\\" in line:
        advice += ". Write Windows paths with / or without double quotes"
    if "\n\t" in text:
        advice += ". Indent with spaces, not tabs"
    cause = ", ".join(filter(None, (error.context, error.problem)))
    return f"{path}:{line_index + 1}: {line!r} is not valid YAML: {cause}{advice}"


class _Converter:
    """Expands a node graph into plain values, counting them, since a few aliases can stand for billions."""

    def __init__(self, path: str | Path) -> None:
        self.path = path
        self.values_left = MAX_YAML_VALUES

    def refuse(self, node: yaml.Node, reason: str) -> InputError:
        return InputError(f"{self.path}:{node.start_mark.line + 1}: {reason}")

    def admit(self, node: yaml.Node, depth: int) -> None:
        self.values_left -= 1
        if self.values_left < 0:
            raise self.refuse(node, f"expands to more than {MAX_YAML_VALUES:,} values")
        if depth > MAX_YAML_DEPTH:
            raise self.refuse(node, f"is nested more than {MAX_YAML_DEPTH} deep, or refers to itself")
        if not node.tag.startswith(_STANDARD_TAG) or "python/" in node.tag:
            raise self.refuse(node, f"the tag {node.tag!r} is not allowed; write plain values")

    def value(self, node: yaml.Node, depth: int) -> YamlValue:
        self.admit(node, depth)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, depth + 1) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return self.mapping(node, depth + 1)
        if node.tag == _NULL and depth == 1:  # deeper down, `null` may be a class's name
            return None
        return node.value or None

    def mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, YamlValue]:
        own: dict[str, YamlValue] = {}
        merged: dict[str, YamlValue] = {}
        for key, item in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self.refuse(key, "a key must be plain text")
            if key.value in own:
                raise self.refuse(key, f"{key.value!r} is given twice; keep one")
            value = self.value(item, depth)
            if key.tag != _MERGE:
                own[key.value] = value
                continue
            sources = value if isinstance(value, list) else [value]
            for source in reversed(sources):
                if not isinstance(source, dict):
                    raise self.refuse(key, "<< merges only `key: value` blocks")
                merged |= source
        return merged | own
