"""Options are declared once, as dataclass fields; the command line and `run(**options)` both come from them."""

import argparse
import numbers
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields
from importlib import import_module
from types import NoneType, UnionType
from typing import Any, NoReturn, TypeVar, get_args, get_origin

from ...utils.errors import InputError, suggestion
from ...utils.process import lasting_imports, reuse_freed_memory

OptionsType = TypeVar("OptionsType", bound="Options")

DEFAULT_IMAGE_SIZE = 640
MAX_IMAGE_SIZE = 16384
DROPPED_FLAGS = (
    "--bucket --entity --upload_dataset --bbox_interval --quad --save-hybrid --update --dnn --inplace --optimize "
    "--workspace"
).split()
_KIND_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def option(
    default: Any,
    help: str,
    *,
    aliases: Sequence[str] = (),
    choices: Sequence[Any] = (),
    low: float = float("-inf"),
    high: float = float("inf"),
    bare: Any = None,
) -> Any:
    """Declare an option. `low` and `high` bound numbers; `bare` is the value of the flag typed without one.

    The field's type may be bool, int, float, str, a union of them tried in order, or a list of one; `| None` allows
    "not set". `bool | None` gives both `--flag` and `--no-flag`.
    """
    rules = {"help": help, "aliases": aliases, "choices": choices, "low": low, "high": high, "bare": bare}
    return field(default_factory=lambda: default, metadata=rules | {"default": default})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def check_half(half: bool, amp: str) -> None:
    if half and amp not in ("auto", "fp16"):
        raise InputError(f"--half means --amp fp16, which contradicts --amp {amp}; give one")


def check_sides(imgsz: Sequence[int] | None) -> None:
    if imgsz is not None and len(imgsz) not in (1, 2):
        raise InputError(f"--imgsz takes one number, or a height and a width, not {len(imgsz)} numbers")


def _kinds(annotation: Any) -> list[Any]:
    return list(get_args(annotation)) if isinstance(annotation, UnionType) else [annotation]


def _as_kind(value: Any, kind: type) -> Any:
    """Convert typed text or a Python value without losing anything, or raise ValueError."""
    if hasattr(value, "item") and getattr(value, "ndim", None) == 0:
        value = value.item()
    if isinstance(value, bool) != (kind is bool):
        raise ValueError
    if kind is str:
        return os.fspath(value) if isinstance(value, os.PathLike) else str(value)
    if not isinstance(value, str | numbers.Real) or (kind is int and isinstance(value, float) and value % 1):
        raise ValueError
    return kind(value)


def _checked_scalar(spec: Field, value: Any, kinds: Sequence[type]) -> Any:
    rules = spec.metadata
    for kind in kinds:
        try:
            value = _as_kind(value, kind)
            break
        except (ValueError, OverflowError):
            continue
    else:
        raise InputError(f"{flag(spec.name)} takes {' or '.join(_KIND_NAMES[k] for k in kinds)}, not {value!r}")
    if kind in (int, float):
        if not rules["low"] <= value <= rules["high"] or abs(value) == float("inf"):
            upper = "or more" if rules["high"] == float("inf") else f"to {rules['high']}"
            raise InputError(f"{flag(spec.name)} must be {rules['low']} {upper}, not {value}")
    elif rules["choices"] and value not in rules["choices"]:
        allowed = ", ".join([*(_KIND_NAMES[k] for k in kinds if k is not str), *rules["choices"]])
        several = get_origin(_kinds(spec.type)[0]) is list
        how = f"any of {allowed}, with spaces between them" if several else f"one of {allowed}"
        raise InputError(f"{flag(spec.name)} takes {how}, not {value!r}")
    return value


def _checked(spec: Field, value: Any) -> Any:
    kinds = _kinds(spec.type)
    if value is None:
        if NoneType not in kinds:
            raise InputError(f"{flag(spec.name)} needs a value, not None")
        return None
    if isinstance(value, bool) and spec.metadata["bare"] is not None:
        return spec.metadata["bare"] if value else spec.metadata["default"]
    if get_origin(kinds[0]) is list:
        values = value if isinstance(value, list | tuple | range) else [value]
        return [_checked_scalar(spec, item, _kinds(get_args(kinds[0])[0])) for item in values]
    return _checked_scalar(spec, value, [kind for kind in kinds if kind is not NoneType])


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (--help lists the flags)")


@dataclass
class Options:
    """Checks and converts its fields. A subclass's docstring is its command's description."""

    def __post_init__(self) -> None:
        for spec in fields(self):
            setattr(self, spec.name, _checked(spec, getattr(self, spec.name)))
        self.given: frozenset[str] = frozenset()

    @classmethod
    def from_keywords(cls: type[OptionsType], keywords: Mapping[str, Any]) -> OptionsType:
        """Build from options named as the flags or their aliases; `given` records which were named."""
        names = {alias: spec.name for spec in fields(cls) for alias in (spec.name, *spec.metadata["aliases"])}
        for key in keywords:
            if key not in names:
                raise InputError(f"unknown option {key!r}.{suggestion(key, names)}")
        options = cls(**{names[key]: value for key, value in keywords.items()})
        options.given = frozenset(names[key] for key in keywords)
        return options

    @classmethod
    def parse(cls, argv: Sequence[str] | None) -> dict[str, Any]:
        """Return the flags that were typed, and only those, as keywords."""
        parser = _Parser(description=cls.__doc__, argument_default=argparse.SUPPRESS)
        for spec in fields(cls):
            flags = [flag(name) for name in (spec.name, *spec.metadata["aliases"])]
            parser.add_argument(*flags, dest=spec.name, **_argument(spec))
        keywords, unknown = parser.parse_known_args(argv)
        if unknown:
            word = unknown[0].split("=")[0]
            if word in DROPPED_FLAGS:
                raise InputError(f"{word} is not carried over from ultralytics/yolov3; see docs/migration.md")
            raise InputError(f"unknown argument {word}.{suggestion(word, (flag(s.name) for s in fields(cls)))}")
        return vars(keywords)


def _argument(spec: Field) -> dict[str, Any]:
    """Return `add_argument`'s keywords. Values stay text here, and are converted like those from Python."""
    rules, kinds = spec.metadata, _kinds(spec.type)
    shown = "" if rules["default"] in (None, False, "", []) else f" (default: {rules['default']})"
    text = (rules["help"] + shown).replace("%", "%%")
    if kinds[0] is bool:
        return {"help": text, "action": argparse.BooleanOptionalAction if NoneType in kinds else "store_true"}
    only_choices = rules["choices"] and float not in kinds
    argument = {"help": text, "metavar": "{" + ",".join(rules["choices"]) + "}" if only_choices else "X"}
    if get_origin(kinds[0]) is list:
        return argument | {"nargs": "+"}
    return argument if rules["bare"] is None else argument | {"nargs": "?", "const": rules["bare"]}


@dataclass
class RunOptions(Options):
    """What train, val and detect share. Each adds its own `project`."""

    device: str = option("", "cpu, mps, or a CUDA index such as 0; without it, CUDA when present")
    amp: str = option(
        "auto",
        "precision; auto is bf16 where the device has it natively, fp16 on older CUDA cards, otherwise off",
        choices=("auto", "bf16", "fp16", "off"),
    )
    name: str = option("exp", "the run's folder inside --project; numbered when it exists")
    exist_ok: bool = option(False, "write into the run's folder even when it exists")


def run_command(options: type[Options], run: Callable[..., object], argv: Sequence[str] | None, engine: str) -> None:
    """Call `run` with the typed flags. A user's mistake exits 2, and a failing disk 1, without a traceback.

    `engine` is the module that `run` will import, which is quicker to do here.
    """
    try:
        keywords = options.parse(argv)
        options.from_keywords(keywords)  # a typo should not wait for torch
        with lasting_imports():
            import_module(engine)
        reuse_freed_memory()
        run(**keywords)
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(2 if isinstance(error, InputError) else 1) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None
