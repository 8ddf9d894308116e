"""Run folders: `runs/train/exp`, then `exp2`, ..."""

from itertools import count
from pathlib import Path

from ..utils.errors import InputError

TRAINING_RUNS = Path("runs/train")


def create_run_folder(project: str | Path, name: str, exist_ok: bool = False) -> Path:
    """Create and return a folder of this run's own. `mkdir` is the lock, so runs started together never share one."""
    if not name:
        raise InputError("--name is empty")
    try:
        (Path(project) / name).parent.mkdir(parents=True, exist_ok=True)
        for number in count(1):
            folder = Path(project) / f"{name}{number if number > 1 else ''}"
            try:
                folder.mkdir(exist_ok=exist_ok)
                break
            except FileExistsError:
                continue
    except OSError as error:
        raise InputError(f"cannot create a run folder in {project}: {error.strerror}. Choose a --project") from error
    return folder


def newest_checkpoint(file_name: str, project: str | Path = TRAINING_RUNS) -> Path | None:
    """Return the most recently written `weights/<file_name>` of the training runs in `project`."""
    found = (path for path in Path(project).glob("**/weights/*.pt") if path.name == file_name)
    return max(found, key=lambda path: path.stat().st_mtime_ns, default=None)
