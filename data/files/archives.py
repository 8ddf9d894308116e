"""Unpack a zip or tar archive: plain files only, inside the target folder only, and within size limits."""

import lzma
import shutil
import tarfile
import zipfile
import zlib
from pathlib import Path
from typing import IO

from ...utils.console import progress
from ...utils.errors import InputError
from ..limits import MAX_ARCHIVE_FILES, MAX_UNPACKED_BYTES, MAX_UNPACKED_RATIO, UNPACKED_BYTES_ALWAYS_ALLOWED
from .download import require_space

# An encrypted zip raises RuntimeError, and an unknown compression its subclass NotImplementedError.
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, RuntimeError, UnicodeError)


class DamagedArchive(InputError):
    """The file is not a whole archive, so fetching it again may help."""


def unpack(archive: Path, folder: Path) -> None:
    """Write the archive's files into an empty `folder`."""
    target = _Target(archive, folder)
    try:
        with archive.open("rb") as file:
            is_zip = file.read(2) == b"PK"
        (_unpack_zip if is_zip else _unpack_tar)(archive, target)
    except (*_DAMAGE, OSError) as error:
        if getattr(error, "errno", None):  # the disk's fault; gzip and bz2 report damage without a number
            raise
        raise DamagedArchive(f"{archive}: is not a whole zip or tar archive: {str(error).splitlines()[0]}") from error


class _Target:
    def __init__(self, archive: Path, folder: Path) -> None:
        self.archive, self.folder = archive, folder
        in_proportion = max(MAX_UNPACKED_RATIO * archive.stat().st_size, UNPACKED_BYTES_ALWAYS_ALLOWED)
        self.limit = min(in_proportion, MAX_UNPACKED_BYTES)
        self.size = self.count = 0

    def admit(self, name: str, size: int) -> Path:
        """Count a member against the limits, and return where it goes."""
        self.size, self.count = self.size + size, self.count + 1
        if self.size > self.limit or self.count > MAX_ARCHIVE_FILES:
            limits = f"{self.limit:,} bytes or {MAX_ARCHIVE_FILES:,} files"
            raise InputError(f"{self.archive}: unpacks to more than its limit of {limits}")
        parts = name.replace("\\", "/").split("/")
        path = self.folder.joinpath(*parts)
        if not parts[0] or ".." in parts or not path.is_relative_to(self.folder):
            raise InputError(f"{self.archive}: {name!r} would be written outside the dataset's folder")
        return path

    def write(self, path: Path, content: IO[bytes]) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            shutil.copyfileobj(content, file)


def _unpack_zip(archive: Path, target: _Target) -> None:
    with zipfile.ZipFile(archive) as source:
        members = [member for member in source.infolist() if not member.filename.endswith(("/", "\\"))]
        paths = [target.admit(member.filename, member.file_size) for member in members]
        require_space(target.folder, target.size, f"Unpacking {archive.name}")
        for member, path in zip(progress(members, desc=f"Unpacking {archive.name}"), paths, strict=True):
            with source.open(member) as content:  # stops at the stated size, and checks the CRC
                target.write(path, content)


def _unpack_tar(archive: Path, target: _Target) -> None:
    with tarfile.open(archive) as source:
        for member in progress(source, desc=f"Unpacking {archive.name}"):
            path = target.admit(member.name, member.size)
            if member.isdir():
                continue
            content = source.extractfile(member) if member.isfile() else None
            if content is None:
                raise InputError(f"{archive}: {member.name!r} is a link or a device, not a plain file")
            require_space(target.folder, member.size, f"Unpacking {archive.name}")
            target.write(path, content)
        # A tar cut between two members reads as a shorter one, but lacks the zeros that end an archive.
        source.fileobj.seek(source.offset)
        if source.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("it ends early")
