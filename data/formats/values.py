"""Single values as labelling tools write them: numbers, flags and class names."""

_LONGEST_SHOWN = 80
_FALSE_WORDS = ("0", "none", "", "0.0", "false", "no", "unspecified")
_TRUE_WORDS = ("1", "1.0", "true", "yes")


def number(value: object, what: str) -> float:
    """Convert a number or its text, with a decimal point or comma, or raise ValueError naming it as `what`."""
    try:
        if isinstance(value, str):
            return float(value.replace(",", ".").replace("_", "?"))  # Python alone reads 1_0 as 10
        if isinstance(value, int | float):
            return float(value)
    except (ValueError, OverflowError):
        pass
    raise ValueError(f"{what} {shown(value)} is not a number")


def whole_number(value: object, what: str) -> int:
    """Like `number`, for a count or an index."""
    result = number(value, what)
    if not result.is_integer() or result < 0:
        raise ValueError(f"{what} {shown(value)} is not a whole number from 0 up")
    return int(result)


def rotation_degrees(attribute: object) -> float:
    """Return a `rotation` attribute as 0 to 180 degrees. One that is no number is a user's own, and counts as 0."""
    if attribute is None or isinstance(attribute, bool):
        return 0
    try:
        return number(attribute, "rotation") % 180
    except ValueError:
        return 0


def is_set(flag: object, what: str) -> bool:
    """Read a flag such as `iscrowd`, which tools write as 1, "1" or true."""
    text = str(flag).strip().lower()
    if text in _FALSE_WORDS:
        return False
    if text in _TRUE_WORDS:
        return True
    raise ValueError(f"{what} is {shown(flag)}, not 0 or 1")


def class_name(typed: str) -> str:
    """Return a name with plain single spaces, since a no-break or trailing one cannot be seen."""
    return " ".join(typed.split())


def shown(value: object) -> str:
    """Quote a user's value in a message, cut to a readable length."""
    text = repr(value)
    if len(text) <= _LONGEST_SHOWN:
        return text
    return text[: _LONGEST_SHOWN - len("...")] + "..."
