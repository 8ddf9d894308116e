"""Download a dataset's archives and unpack them into its folder, so that a part never passes for the whole.

Each archive is unpacked into a hidden folder and moved into place from there. That folder is made before any archive is
opened and removed last, so while one exists the dataset is unfinished.
"""

import hashlib
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from filelock import FileLock

from ...utils.console import log
from ...utils.errors import InputError
from ..files.archives import DamagedArchive, unpack
from ..files.download import Unreachable, download, partial_size, readable_size, remote_size, require_space
from ..files.paths import Finder, split_named, tidy
from ..layout.description import Description
from ..layout.pairing import IMAGE_FOLDERS, LABEL_FOLDERS

_WORK_FOLDER = ".download"


@dataclass(frozen=True)
class Archive:
    url: str
    root: Path  # the dataset's folder

    @property
    def name(self) -> str:
        return tidy(unquote(self.url.partition("?")[0])).rstrip("/").rpartition("/")[2].lstrip(".")[:100] or "archive"

    @property
    def by_hand(self) -> Path:
        """Where a user without a network puts it. That copy is never deleted."""
        return self.root / self.name

    @property
    def downloaded(self) -> Path:
        return self.root / _WORK_FOLDER / hashlib.sha256(self.url.encode()).hexdigest()[:8] / self.name

    @property
    def staging(self) -> Path:
        return self.downloaded.parent.with_suffix(".unpacking")

    @property
    def file(self) -> Path:
        return self.by_hand if self.by_hand.is_file() else self.downloaded


def is_unfinished(root: str | Path) -> bool:
    return any(Path(root, _WORK_FOLDER).glob("*.unpacking"))


def fetch_if_absent(description: Description) -> None:
    """Fetch a YAML's `download` addresses if none of its splits exists."""
    if description.urls and (is_unfinished(description.root) or not description.has_any_split()):
        fetch(description, dict.fromkeys(description.urls))


def fetch(description: Description, wanted: dict[str, str | None]) -> None:
    """Fetch these URLs into the description's root. Each maps to a path that shows it is there already, if known."""
    root = Path(description.root)

    def still_needed() -> list[Archive]:
        archives = [Archive(url, root) for url in description.urls]
        return [a for a in archives if a.staging.exists() or (a.url in wanted and not is_there(wanted[a.url]))]

    def is_there(sign: str | None) -> bool:
        return (root / sign).exists() if sign else description.has_any_split()

    if not (needed := still_needed()):
        return
    try:
        (root / _WORK_FOLDER).mkdir(parents=True, exist_ok=True)
        with FileLock(root / _WORK_FOLDER / "lock"):
            if not (needed := still_needed()):  # another process did it while we waited
                return
            _announce(description, needed)
            for archive in needed:
                download(archive.url, archive.file)
            for archive in needed:
                archive.staging.mkdir(exist_ok=True)
            for archive in needed:
                _install(archive, description)
    except Unreachable as error:
        urls = "".join(f"\n  {archive.url}" for archive in needed if not archive.file.exists())
        raise InputError(
            f"{description.source}: the dataset is not in {root}, and cannot be downloaded ({error.cause}). Run again "
            f"to resume, or fetch these elsewhere and put them in that folder, still packed:{urls}"
        ) from error
    except OSError as error:
        raise InputError(f"{description.source}: cannot write the dataset to {root}: {error}") from error


def _announce(description: Description, archives: Sequence[Archive]) -> None:
    lines, to_download, to_unpack = [f"{description.source.name} is not yet in {description.root}. It takes:"], 0, 0
    for archive in archives:
        is_here = archive.file.exists()
        size = archive.file.stat().st_size if is_here else remote_size(archive.url, archive.by_hand)
        lines.append(
            f"  {archive.file if is_here else archive.url} ({readable_size(size) if size else 'size unknown'})"
        )
        to_download += 0 if is_here else max((size or 0) - partial_size(archive.downloaded), 0)
        to_unpack += size or 0  # images hardly compress; the exact size is checked before unpacking
    log.info("\n".join(lines))
    require_space(Path(description.root), to_download + to_unpack, "Downloading and unpacking it")


def _install(archive: Archive, description: Description) -> None:
    log.info(f"Unpacking {archive.name} into {archive.root}")
    files = archive.staging / "files"
    shutil.rmtree(files, ignore_errors=True)
    try:
        unpack(archive.file, files)
    except InputError as error:
        shutil.rmtree(files, ignore_errors=True)
        if isinstance(error, DamagedArchive):
            archive.downloaded.unlink(missing_ok=True)
        if not description.has_any_split():  # nothing could pass for the whole, so data put there by hand may be used
            archive.staging.rmdir()
        raise
    _move_into(_without_wrapper(files, description), archive.root)
    shutil.rmtree(archive.staging)
    with suppress(FileNotFoundError):
        shutil.rmtree(archive.downloaded.parent)


def _without_wrapper(files: Path, description: Description) -> Path:
    """Step into an archive's lone top folder, unless the dataset's paths go through it."""
    listing = Finder().listing(str(files))
    if listing.files or len(listing.folders) != 1:
        return files
    top = listing.folders[0]
    if top in {tidy(entry).lstrip("./").split("/")[0] for entries in description.splits.values() for entry in entries}:
        return files
    is_content = top.lower() in IMAGE_FOLDERS + LABEL_FOLDERS or split_named(top)
    return files if is_content and top != os.path.basename(description.root) else files / top


def _move_into(source: Path, target: Path) -> None:
    """Merge one folder into another. A file that is already there stays as it is."""
    for path in list(source.iterdir()) if source.exists() else ():
        if path.is_dir() and (target / path.name).is_dir():
            _move_into(path, target / path.name)
        elif not os.path.lexists(target / path.name) and path.name != "__MACOSX":
            path.rename(target / path.name)
