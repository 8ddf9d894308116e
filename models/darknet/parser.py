"""The syntax of Darknet's .cfg files: `[section]` lines, each followed by `key=value` lines."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass, field


@dataclass
class Section:
    """One section. Its readers raise ValueError with the line at fault."""

    kind: str
    line: int
    settings: dict[str, list[tuple[int, str]]] = field(default_factory=dict)  # each key's lines and values

    def error(self, reason: str, key: str = "") -> ValueError:
        line = self.settings[key][-1][0] if key in self.settings else self.line
        return ValueError(f"line {line}, in [{self.kind}]: {reason}")

    def text(self, key: str, default: str | None = None) -> str:
        values: set[str | None] = {value for _, value in self.settings.get(key, [])}
        if len(values) > 1:
            raise self.error(f"{key} is given twice; keep one", key)
        if (value := next(iter(values), default)) is None:
            raise self.error(f"{key} is missing")
        return value

    def numbers(self, key: str, default: str | None = None) -> list[float]:
        text = self.text(key, default)
        try:
            values = [float(word) for word in text.rstrip(", ").split(",")]
        except ValueError:
            values = [math.nan]
        if not all(map(math.isfinite, values)):
            raise self.error(f"{key} takes numbers separated by commas, not {text[:60]!r}", key)
        return values

    def integers(self, key: str, default: str | None = None) -> list[int]:
        values = self.numbers(key, default)
        if not all(value.is_integer() for value in values):
            raise self.error(f"{key} takes whole numbers, not {self.text(key, default)[:60]!r}", key)
        return [int(value) for value in values]

    def integer(self, key: str, default: int | None = None, low: int = 1, high: int = 1_000_000) -> int:
        value, *more = self.integers(key, None if default is None else str(default))
        if more or not low <= value <= high:
            raise self.error(f"{key} takes one number from {low} to {high:,}, not {self.text(key)[:60]!r}", key)
        return value

    def allow_only(self, keys: Collection[str]) -> None:
        """Refuse other keys, unless they are switched off, since the network would differ without a sign."""
        for key in self.settings:
            if key not in keys and self.text(key) != "0":
                raise self.error(f"{key} is not supported. The keys read here are {', '.join(keys)}", key)

    def require(self, key: str, value: float) -> None:
        """Refuse a setting that differs from the only value supported."""
        if self.numbers(key, str(value)) != [value]:
            raise self.error(f"{key}={self.text(key)} is not supported, only {key}={value}", key)


def parse_sections(text: str) -> list[Section]:
    sections: list[Section] = []
    for number, line in enumerate(text.splitlines(), 1):
        line = re.split("[#;]", line.lower(), maxsplit=1)[0].strip()
        key, equals, value = (part.strip() for part in line.partition("="))
        if line.startswith("[") and line.endswith("]"):
            sections.append(Section(line[1:-1].strip(), number))
        elif equals and key and sections:
            sections[-1].settings.setdefault(key, []).append((number, value))
        elif line:
            expected = "`key=value` or a [section]" if sections else "the [net] section of a Darknet .cfg"
            raise ValueError(f"line {number}: expected {expected}, not {line[:60]!r}")
    return sections
