"""The one error type for a user's mistake."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any


class InputError(ValueError):
    """A file, flag or value from the user is wrong. The command line prints it without a traceback and exits 2."""


class NoLabelsError(InputError):
    """A split has no labels that can be read. Its `images` serve those who need none."""

    def __init__(self, message: str, images: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.images = images


@contextmanager
def blame(source: object) -> Iterator[None]:
    """Turn a plain ValueError from `models` or `utils` into an InputError that names the user's file."""
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{source}: {error}") from error


def first_few(names: Any, count: int = 5) -> str:
    """Return "a, b, c", ending in ", ..." if there are more than `count`."""
    names = list(names)
    return ", ".join(names[:count]) + ", ..." * (len(names) > count)


def suggestion(typed: object, known: Any) -> str:
    """Return " Did you mean 'x'?" for the closest of the `known` words, or nothing."""
    close = get_close_matches(str(typed), list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
