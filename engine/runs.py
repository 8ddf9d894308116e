"""Run folders: `runs/train/exp`, then `exp2`, ..."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path

from ..utils.errors import InputError

TRAINING_RUNS = Path("runs/train")


def create_run_folder(project: str | Path, name: str, exist_ok: bool = False) -> Path:
    """Create and return a folder of this run's own. `mkdir` is atomic, so runs started together never share one."""
    if not name:
        raise InputError("--name is empty")
    candidates = _numbered_folders(Path(project), name)
    while True:
        folder = next(candidates)
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            if _create(folder, exist_ok):
                return folder
        except OSError as error:
            message = f"cannot create a run folder in {project}: {error.strerror}. Choose a --project"
            raise InputError(message) from error


def _numbered_folders(project: Path, name: str) -> Iterator[Path]:
    yield project / name
    for number in count(2):
        yield project / f"{name}{number}"


def _create(folder: Path, exist_ok: bool) -> bool:
    """Create the folder, or return False if its name is taken."""
    try:
        folder.mkdir(exist_ok=exist_ok)
    except FileExistsError:
        return False
    return True


def checkpoint_path(run_folder: Path, file_name: str) -> Path:
    """Return where a training run keeps its best.pt, last.pt or epochN.pt."""
    return run_folder / "weights" / file_name


def newest_checkpoint(file_name: str, project: str | Path = TRAINING_RUNS) -> Path | None:
    """Return the most recently written `weights/<file_name>` of the training runs in `project`."""
    checkpoints = Path(project).glob(f"**/weights/{file_name}")
    return max(checkpoints, key=lambda path: path.stat().st_mtime_ns, default=None)
