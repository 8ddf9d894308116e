"""The YAML files that ship with the package: models, datasets and hyperparameters.

This lives in `models`, which may import no sibling folder, so that `data` can use the same lookup.
"""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]


def bundled_files(folder: str) -> list[Path]:
    """Return the YAML files in one of the package's folders, such as "data/hyps"."""
    return sorted((PACKAGE / folder).glob("*.yaml"))


def find_bundled(name: str | Path, folder: str) -> Path | None:
    """Return the bundled file that `NAME.yaml` or `<folder>/NAME.yaml` means, in any case and with either slash."""
    typed = Path(str(name).replace("\\", "/").lower())
    if typed.parent not in (Path(), Path(folder)):
        return None
    return next((file for file in bundled_files(folder) if file.name.lower() == typed.name), None)
