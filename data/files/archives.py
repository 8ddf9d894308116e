"""Unpack a zip or tar archive: plain files only, inside the target folder only, and within size limits."""

import lzma
import tarfile
import zipfile
import zlib
from pathlib import Path

from ...utils.console import progress
from ...utils.errors import InputError
from ..limits import MAX_ARCHIVE_FILES, MAX_UNPACKED_BYTES, MAX_UNPACKED_RATIO, UNPACKED_BYTES_ALWAYS_ALLOWED
from .download import require_space

_ZIP_SIGNATURE = b"PK"
# An encrypted zip raises RuntimeError, and an unknown compression its subclass NotImplementedError.
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, RuntimeError, UnicodeError)


class DamagedArchive(InputError):
    """The file is not a whole archive, so fetching it again may help."""


def unpack(archive: Path, folder: Path) -> None:
    """Write the archive's files into an empty `folder`."""
    try:
        with archive.open("rb") as file:
            is_zip = file.read(len(_ZIP_SIGNATURE)) == _ZIP_SIGNATURE
        if is_zip:
            _unpack_zip(archive, folder)
        else:
            _unpack_tar(archive, folder)
    except (*_DAMAGE, OSError) as error:
        if getattr(error, "errno", None):  # the disk's fault; gzip and bz2 report damage without a number
            raise
        raise DamagedArchive(f"{archive}: is not a whole zip or tar archive: {str(error).splitlines()[0]}") from error


class _MemberCheck:
    """Counts an archive's members against the limits."""

    def __init__(self, archive: Path) -> None:
        self.archive = archive
        in_proportion = max(MAX_UNPACKED_RATIO * archive.stat().st_size, UNPACKED_BYTES_ALWAYS_ALLOWED)
        self.limit = min(in_proportion, MAX_UNPACKED_BYTES)
        self.size = 0
        self.count = 0

    def admit(self, name: str, size: int) -> str:
        """Count a member, and return its name with forward slashes."""
        self.size += size
        self.count += 1
        if self.size > self.limit or self.count > MAX_ARCHIVE_FILES:
            limits = f"{self.limit:,} bytes or {MAX_ARCHIVE_FILES:,} files"
            raise InputError(f"{self.archive}: unpacks to more than its limit of {limits}")
        path = name.replace("\\", "/")
        # The libraries would move some of these into the folder without a word.
        if path.startswith("/") or ".." in path.split("/"):
            raise InputError(f"{self.archive}: {name!r} would be written outside the dataset's folder")
        return path


def _unpack_zip(archive: Path, folder: Path) -> None:
    check = _MemberCheck(archive)
    title = f"Unpacking {archive.name}"
    with zipfile.ZipFile(archive) as source:
        members = [member for member in source.infolist() if not member.filename.endswith(("/", "\\"))]
        for member in members:
            member.filename = check.admit(member.filename, member.file_size)
        require_space(folder, check.size, title)
        for member in progress(members, desc=title):
            source.extract(member, folder)  # stops at the stated size, and checks the CRC


def _unpack_tar(archive: Path, folder: Path) -> None:
    check = _MemberCheck(archive)
    title = f"Unpacking {archive.name}"
    with tarfile.open(archive) as source:
        if not hasattr(tarfile, "data_filter"):
            raise InputError(f"{archive}: unpack it yourself, or update Python to 3.10.12, 3.11.4 or later")
        for member in progress(source, desc=title):
            name = check.admit(member.name, member.size)
            if member.isdir():
                continue
            if not member.isfile():
                raise InputError(f"{archive}: {member.name!r} is a link or a device, not a plain file")
            require_space(folder, member.size, title)
            source.extract(member.replace(name=name, deep=False), folder, set_attrs=False, filter="data")
        # A tar cut between two members reads as a shorter one, but lacks the zeros that end an archive.
        source.fileobj.seek(source.offset)
        if source.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("it ends early")
