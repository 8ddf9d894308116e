"""Finding the class names of Darknet weights, which hold none."""

from pathlib import Path

from ...data.layout.class_names import numbered_names, read_names_file
from ...utils.class_lookup import NO_CLASS, class_positions, is_numbered
from ...utils.console import log
from ...utils.errors import InputError, counted, first_few


def find_class_names(weights: Path, cfg: Path, count: int, given: list[str] | None) -> list[str]:
    """Return the given names, unless their count is wrong or a .names file shows that the classes are others."""
    own = _names_called_alike(weights, cfg, count)
    listed = own or _only_fitting_names(weights, cfg, count)
    if given and len(given) == count:
        if not listed or is_numbered(listed):
            return given
        positions = class_positions(given, listed)
        is_another_models = not own and set(positions) == {NO_CLASS}
        if positions == list(range(count)) or is_another_models:
            return given
        log.warning(
            f"the classes of {weights} are those of the .names file beside it ({first_few(listed)}), "
            "which differ from those of --data"
        )
    if listed:
        return listed
    log.warning(
        f"{weights} does not name its classes, so they are numbered. Save the names, one per line, as "
        f"{cfg.with_suffix('.names')}, or give --data with {counted(count, 'class', 'classes')}"
    )
    return numbered_names(count)


def _names_called_alike(weights: Path, cfg: Path, count: int) -> list[str] | None:
    """Read the .names file that has the name of the weights or of the .cfg."""
    for path in (weights.with_suffix(".names"), cfg.with_suffix(".names")):
        if not path.is_file():
            continue
        names = read_names_file(str(path))
        if len(names) != count:
            classes = counted(count, "class", "classes")
            raise InputError(f"{path} has {counted(len(names), 'name')}, but {weights} has {classes}")
        return names
    return None


def _only_fitting_names(weights: Path, cfg: Path, count: int) -> list[str] | None:
    """Return the names in the folders of the weights and the .cfg, if just one list there has the right length."""
    paths = {*weights.parent.glob("[!.]*.names"), *cfg.parent.glob("[!.]*.names")}
    fitting = set()
    for path in sorted(paths):
        if path.with_suffix(".weights").exists() and path.with_suffix(".cfg").exists():
            continue  # it belongs to those, as an export's does
        try:
            names = read_names_file(str(path))
        except InputError as error:  # it may belong to another model
            log.warning(f"not using {error}")
            continue
        if len(names) == count:
            fitting.add(tuple(names))
    if len(fitting) != 1:
        return None
    return list(fitting.pop())
