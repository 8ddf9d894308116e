"""Choosing an installed font that has a text's characters. Nothing is downloaded."""

import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

from ..console import log

_UNUSUAL_STYLES = ("bold", "italic", "oblique", "light", "thin", "black", "mono", "condensed", "serif", "unifont")


@lru_cache(maxsize=1024)
def font_for(text: str) -> Path:
    """Return the file of an installed font that has every character of `text`, or else the most of them."""
    best = _default_font()
    needed = {ord(letter) for letter in text if _needs_a_special_font(letter)}
    if not needed:
        return best
    missing = needed - _characters(best)
    if not missing:
        return best
    for path in _system_fonts():
        characters = _characters(path)
        has_digits = ord("0") in characters  # a label ends with a number, which fonts made for one script may lack
        if has_digits and len(needed - characters) < len(missing):
            best, missing = path, needed - characters
            if not missing:
                return best
    character_name = unicodedata.name(chr(min(missing)), "unnamed")
    _warn_once(script=character_name.split()[0])
    return best


def _needs_a_special_font(letter: str) -> bool:
    is_invisible = unicodedata.category(letter).startswith(("C", "Z"))  # control characters and spaces
    return not letter.isascii() and not is_invisible


@cache
def _warn_once(script: str) -> None:
    log.warning(
        f"no installed font has the {script} characters of a class name, so pictures show empty squares. "
        "Install one that does, such as Noto (apt install fonts-noto-core fonts-noto-cjk)"
    )


@cache
def _default_font() -> Path:
    """DejaVu Sans, which comes with matplotlib. Importing that would take longer than drawing does."""
    spec = find_spec("matplotlib")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("labels are drawn with matplotlib's font: pip install matplotlib", name="matplotlib")
    return Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf"


def _system_fonts() -> Iterator[Path]:
    """Yield the installed fonts, plain upright ones first."""
    from matplotlib.font_manager import findSystemFonts

    def plainness(path: str) -> tuple[int, str]:
        name = Path(path).stem.lower()
        styles = [style for style in _UNUSUAL_STYLES if style in name]
        return len(styles), path

    # Emoji fonts and Apple's placeholder font claim characters that they cannot draw as text.
    usable = (path for path in findSystemFonts() if "emoji" not in path.lower() and "lastresort" not in path.lower())
    return map(Path, sorted(usable, key=plainness))


@lru_cache(maxsize=64)
def _characters(path: Path) -> frozenset[int]:
    from fontTools.ttLib import TTFont

    try:
        with TTFont(path, fontNumber=0, lazy=True) as font:
            return frozenset(font.getBestCmap() or ())
    except Exception:  # one damaged font among a machine's hundreds can raise anything
        return frozenset()
