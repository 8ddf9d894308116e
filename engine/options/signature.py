"""Showing a command's options as the parameters of its `run`, for `help()`, notebooks and the editors' stubs."""

import inspect
import textwrap
from collections.abc import Callable
from typing import TypeVar

from ...utils.errors import flags_as_keywords
from .base import ALIASES, Options
from .values import Declaration

Function = TypeVar("Function", bound=Callable[..., object])

DOCSTRING_WIDTH = 112
# In a `run` docstring, this line stands for one entry per option.
PLACEHOLDER = "    **options"


def takes_options(options: type[Options]) -> Callable[[Function], Function]:
    """Replace `**options`, in a function's signature and in its docstring's Args, with the options of this class."""

    def document(run: Function) -> Function:
        declarations = options.declarations()
        signature = inspect.signature(run)
        own = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
        run.__signature__ = signature.replace(parameters=own + _parameters(declarations))  # type: ignore[attr-defined]
        entries = "\n".join(map(_docstring_entry, declarations))
        run.__doc__ = inspect.cleandoc(run.__doc__ or "").replace(PLACEHOLDER, entries)
        return run

    return document


def _parameters(declarations: list[Declaration]) -> list[inspect.Parameter]:
    """Return the options as keyword-only parameters, followed by their aliases."""
    parameters, aliases = [], []
    for declared in declarations:
        parameter = inspect.Parameter(
            declared.name,
            inspect.Parameter.KEYWORD_ONLY,
            default=declared.rules.default,
            annotation=_annotation(declared),
        )
        parameters.append(parameter)
        aliases += [parameter.replace(name=alias) for alias in ALIASES.get(declared.name, ())]
    return parameters + aliases


def _annotation(declared: Declaration) -> str:
    """Return what a caller may pass, which is more than the field holds: a path for text, or one value for a list."""
    rules = declared.rules
    annotation = rules.accepts or " | ".join(_type_name(kind, declared) for kind in declared.types)
    if declared.is_list:
        annotation += f" | Sequence[{annotation}]"
    if rules.bare is not None:
        annotation += " | bool"
    if declared.optional:
        annotation += " | None"
    return annotation


def _type_name(kind: type, declared: Declaration) -> str:
    if kind is not str:
        return kind.__name__
    if declared.rules.choices:
        return f"Literal[{', '.join(map(repr, declared.rules.choices))}]"
    return "str | Path"


def _docstring_entry(declared: Declaration) -> str:
    text = flags_as_keywords(declared.rules.help)
    if aliases := ALIASES.get(declared.name):
        text += f". Also called {' or '.join(aliases)}"
    entry = f"{declared.name}: {text}."
    return textwrap.fill(entry, DOCSTRING_WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 8)
