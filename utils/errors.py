"""The one error type for a user's mistake, and the phrases that messages share."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """A file, flag or value from the user is wrong. The command line prints it without a traceback and exits 2."""


class NoLabelsError(InputError):
    """A split has no labels that can be read. Its `images` serve those who need none."""

    def __init__(self, message: str, images: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.images = images


@contextmanager
def as_input_error(source: object) -> Iterator[None]:
    """Turn a plain ValueError from `models` or `utils` into an InputError that names the user's file."""
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{source}: {error}") from error


def first_few(names: Iterable[str], count: int = 5) -> str:
    """Return "a, b, c", ending in ", ..." if there are more than `count`."""
    shown = list(names)
    if len(shown) > count:
        shown[count:] = ["..."]
    return ", ".join(shown)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """Return "1 image" or "1,200 images". `plural` is for a noun that does not just add an s."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {plural or noun + 's'}"


def suggestion(typed: object, known: Iterable[str]) -> str:
    """Return " Did you mean 'x'?" for the closest of the `known` words, or nothing."""
    close = get_close_matches(str(typed), list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
