"""The syntax of Darknet's .cfg files: `[section]` lines, each followed by `key=value` lines."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

MAX_SHOWN = 60  # characters of a faulty value or line
ZERO_IS_NOT_OFF = ("share_index", "stride_x", "stride_y")


class Setting(NamedTuple):
    line: int
    value: str


@dataclass
class Section:
    """One section. Its readers raise ValueError with the line at fault."""

    kind: str
    line: int
    settings: dict[str, list[Setting]] = field(default_factory=dict)  # a key may be given several times

    def error(self, reason: str, key: str = "") -> ValueError:
        line = self.line
        if key in self.settings:
            line = self.settings[key][-1].line
        return ValueError(f"line {line}, in [{self.kind}]: {reason}")

    def text(self, key: str, default: str | None = None) -> str:
        values = {setting.value for setting in self.settings.get(key, [])}
        if len(values) > 1:
            raise self.error(f"{key} is given twice; keep one", key)
        if values:
            return values.pop()
        if default is None:
            raise self.error(f"{key} is missing")
        return default

    def numbers(self, key: str, default: str | None = None) -> list[float]:
        text = self.text(key, default)
        try:
            values = [float(word) for word in text.rstrip(", ").split(",")]
        except ValueError:
            values = [math.nan]
        if not all(map(math.isfinite, values)):
            raise self.error(f"{key} takes numbers separated by commas, not {text[:MAX_SHOWN]!r}", key)
        return values

    def integers(self, key: str, default: str | None = None) -> list[int]:
        values = self.numbers(key, default)
        if not all(value.is_integer() for value in values):
            typed = self.text(key, default)[:MAX_SHOWN]
            raise self.error(f"{key} takes whole numbers, not {typed!r}", key)
        return [int(value) for value in values]

    def integer(self, key: str, default: int | None = None, low: int = 1, high: int = 1_000_000) -> int:
        if key not in self.settings and default is not None:
            return default
        value, *more = self.integers(key)
        if more or not low <= value <= high:
            typed = self.text(key)[:MAX_SHOWN]
            raise self.error(f"{key} takes one number from {low} to {high:,}, not {typed!r}", key)
        return value

    def allow_only(self, keys: Collection[str]) -> None:
        """Refuse other keys, unless they are switched off, since the network would differ without a sign."""
        for key in self.settings:
            if key in keys:
                continue
            if self.text(key) != "0" or key in ZERO_IS_NOT_OFF:
                raise self.error(f"{key} is not supported. The keys read here are {', '.join(keys)}", key)

    def require(self, key: str, value: float) -> None:
        """Refuse a setting that differs from the only value supported."""
        if self.numbers(key, str(value)) != [value]:
            raise self.error(f"{key}={self.text(key)} is not supported, only {key}={value}", key)


def parse_sections(text: str) -> list[Section]:
    """Return the sections in order, in lower case and without comments. Raises ValueError."""
    sections: list[Section] = []
    for number, line in enumerate(text.splitlines(), 1):
        line = re.split("[#;]", line.lower(), maxsplit=1)[0].strip()
        if not line:
            continue
        key, equals, value = (part.strip() for part in line.partition("="))
        if line.startswith("[") and line.endswith("]"):
            sections.append(Section(line[1:-1].strip(), number))
        elif not sections:
            raise ValueError(f"line {number}: expected the [net] section of a Darknet .cfg, not {line[:MAX_SHOWN]!r}")
        elif key and equals:
            sections[-1].settings.setdefault(key, []).append(Setting(number, value))
        else:
            raise ValueError(f"line {number}: expected `key=value` or a [section], not {line[:MAX_SHOWN]!r}")
    return sections
