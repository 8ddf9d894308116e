"""Checking the values of a model's description. Each check returns the value or raises a ValueError that names it."""

import reprlib
from collections.abc import Collection

Sides = tuple[int, int]  # height, width

_SHORT = reprlib.Repr()
_SHORT.maxlist = 10
_SHORT.maxlevel = 3


def shown(value: object) -> str:
    """Return a value as text that is short enough for a message."""
    return _SHORT.repr(value)


def number(name: str, value: object, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not low <= value <= high:
        raise ValueError(f"{name} must be a number from {low:g} to {high:,}, not {shown(value)}")
    return value


def whole_number(name: str, value: object, low: int, high: int) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int) or not low <= value <= high:
        raise ValueError(f"{name} must be a whole number from {low:,} to {high:,}, not {shown(value)}")
    return value


def sides(name: str, value: object, low: int, high: int) -> Sides:
    """Accept one whole number, or one for the height and one for the width."""
    height = width = value
    if isinstance(value, list) and len(value) == 2:
        height, width = value
    return whole_number(name, height, low, high), whole_number(name, width, low, high)


def same_for_both_sides(name: str, value: object) -> object:
    """Return the one value of `[value, value]`, and anything that is not a pair as it is."""
    if not isinstance(value, list) or len(value) != 2:
        return value
    height, width = value
    if height != width:
        raise ValueError(f"{name} must be the same for the height and the width, not {shown(value)}")
    return height


def flag(name: str, value: object) -> bool:
    if value not in (True, False, None):
        raise ValueError(f"{name} must be true or false, not {shown(value)}")
    return bool(value)


def choice(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {shown(value)}")
    return value
